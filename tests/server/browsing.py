"""Checks for the pages' tests, and small web servers of our own to stand beside the real one."""

import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

TEXT = "<script>document.title='run'</script><img class=own src=x onerror=\"document.title='run'\"> 😀 cheap"
LABELS = ['"><i class=own>好', "</b><u class=own>" + "long" * 40]
COLUMN = "<s class=own>size"


def expect(locator):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    return expect(locator)


def assert_fits_and_runs_no_markup(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator(".own").count() == 0 and page.title() == "tallybayes"


@contextmanager
def site(respond, tls=None):
    """A port on loopback. `respond` takes a request's handler, and gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = respond(self)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def tls_proxy(server, folder):
    """The server's address behind a proxy that, like nginx, rewrites Host. It also adds a path."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)

    def forward(request):
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        body = request.rfile.read(int(headers.get("Content-Length", 0)))
        path = request.path.removeprefix("/tickets")
        response = client.request(request.command, path, headers=headers, content=body)
        return response.status_code, response.headers, response.content

    with (
        httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client,
        site(forward, tls) as port,
    ):
        yield f"https://localhost:{port}/tickets/"
