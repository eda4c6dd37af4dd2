"""A real server process on loopback, for the tests."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
from support import T, textbook

TOKEN = "the-tests-token"


class Server:
    def __init__(self, process, model, token):
        self.process, self.model = process, model
        self.banner = process.stdout.readline()
        found = re.search(r"(http://\S+:(\d+))/(?:#token=(\w+))?", self.banner)
        assert found, self.banner + self.log()
        self.url, self.port, self.token = found[1], int(found[2]), found[3] or token
        self.headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        self.client = httpx.Client(base_url=self.url, headers=self.headers, timeout=120, trust_env=False)

    def post(self, route, rows, key=None, **options):
        headers = {"Idempotency-Key": key} if key else {}
        return self.client.post(route, json={"rows": rows, **options}, headers=headers)

    def answers(self, rows, **options):
        response = self.post("/predict", rows, **options)
        assert response.status_code == 200, response.text
        return response.json()["answers"]

    def metric(self, series):
        found = re.search(rf"^{re.escape(series)} (\S+)$", self.client.get("/metrics").text, re.M)
        return float(found[1]) if found else 0

    def switch_to(self, model):
        """Save another model over the served one, and wait until it answers."""
        before = self.metric("tallybayes_reloads_total")
        model.save(self.model)
        eventually(lambda: self.metric("tallybayes_reloads_total") > before)
        return self

    def log(self):
        return self.model.with_suffix(".log").read_text()


@contextmanager
def serving(model, *flags, token=TOKEN, prelude="", port=0, data=None):
    """`prelude` is Python that runs in the server's process first, to make a fault happen.

    With `data`, it is `label` that runs.
    """
    program = f"{prelude}\nfrom tallybayes.cli import main\nraise SystemExit(main())"
    words = ["label", data, "-o", model] if data else ["serve", model]
    command = [sys.executable, "-c", program, *words, "--port", str(port), *flags]
    environment = os.environ | {"TALLYBAYES_TOKEN": token or ""}
    with (
        model.with_suffix(".log").open("a") as log,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            server = Server(process, model, token)
            with server.client:
                yield server
        finally:
            process.kill()


def spam_model(folder):
    """Three rows, for which P(spam | cheap) = 14/17."""
    textbook().fit(*T).save(path := folder / "spam.tally")
    return path


def eventually(condition):
    """Wait for it. The limit is only there so that a failure ends."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
