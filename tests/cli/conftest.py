import pytest
from commanding import TINY, Terminal, write


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """In a folder with tiny.csv and its textbook model, tiny."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    write("tiny.csv", TINY)
    terminal = Terminal(capsys)
    terminal("train tiny.csv --target mood --no-tune -o tiny")
    return terminal
