"""The page at /. It is one constant response, and asks the other routes for all that it shows."""

from __future__ import annotations

import base64
import hashlib
from importlib.resources import files

from starlette.responses import Response


def response() -> Response:
    html, style, script = (
        files(__name__).joinpath(name).read_text("utf-8") for name in ("page.html", "page.css", "page.js")
    )
    report_style = files("tallybayes.analysis").joinpath("report/page.css").read_text("utf-8")
    script_digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # Only our own script runs, it reaches only this server, and no other site can frame the page.
    policy = (
        f"default-src 'none'; script-src 'sha256-{script_digest}'; style-src 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return Response(
        html.replace("/* style */", report_style + style).replace("/* script */", script),
        media_type="text/html",
        headers={"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"},
    )
