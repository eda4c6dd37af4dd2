"""The pages of `serve` and `label`. Each is one constant response, and asks its server for all that it shows.

shell.html, page.css, shared.js    what they have in common
serve.html, serve.js               trying a model and correcting it; `form.py` answers it
label.html, label.js               labelling
views.py                           a row's classes and evidence
"""

from __future__ import annotations

import base64
import hashlib
from importlib.resources import files

from starlette.responses import Response

from ...analysis.views import markup


def response(name: str) -> Response:
    def read(file: str, package: str = __name__) -> str:
        return files(package).joinpath(file).read_text("utf-8")

    style = markup.STYLE + read("report/page.css", "tallybayes.analysis") + read("page.css")
    script = read("shared.js") + read(f"{name}.js")
    html = read("shell.html").replace("<!-- main -->", read(f"{name}.html"))
    script_digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # Only our own script runs, it reaches only this server, and no other site can frame the page.
    policy = (
        f"default-src 'none'; script-src 'sha256-{script_digest}'; style-src 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return Response(
        html.replace("/* style */", style).replace("/* script */", script),
        media_type="text/html",
        headers={"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"},
    )
