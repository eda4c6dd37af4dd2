import os
import shutil
from functools import cache
from importlib.util import find_spec

import pytest
from browsers import launched_chromium
from running import Chromium, Node, Onnx


def require(is_here, what):
    if not (is_here or os.environ.get("CI")):
        pytest.skip(f"needs {what}")


@pytest.fixture(scope="module")
def node():
    require(shutil.which("node"), "Node")
    with (runtime := Node()).process:
        yield runtime


@pytest.fixture(scope="module")
def chromium():
    with launched_chromium() as browser:
        yield Chromium(browser.new_page())


@pytest.fixture(scope="module")
def onnx():
    require(find_spec("onnx") and find_spec("onnxruntime"), "onnx and onnxruntime")
    return Onnx()


@pytest.fixture(params=["node", "chromium"])
def javascript(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["node", "chromium", "onnx"])
def runtime(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives the path of a model's export for a runtime. Each is written once."""
    folder, paths = tmp_path_factory.mktemp("exports"), []

    @cache
    def write(model, suffix):
        paths.append(folder / f"{len(paths)}{suffix}")
        model.export(paths[-1])
        return paths[-1]

    return lambda model, runtime: write(model, runtime.suffix)
