"""Headless Chromium, for the tests of pages and of exported modules."""

import os
import shutil
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

_FLAGS = (
    "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
)


@contextmanager
def launched_chromium():
    """For a fixture. Without a browser its tests are skipped, but where CI is set they fail."""
    if not (os.environ.get("CI") or (find_spec("playwright") and shutil.which("chromium"))):
        pytest.skip("needs playwright, and chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS.split())
