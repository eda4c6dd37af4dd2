"""Daily use with mail: filter, --label, and the manual's recipes with the real delivery agents."""

import io
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tallybayes as tb
from tallybayes.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "mail.md").read_text(encoding="utf-8")
SPAM = b"To: me@example.org\nX-Tallybayes: ham; confidence=1\n\ncheap pills, caf\xe9\n"
HAM = b"X-Tallybayes: spam; confidence=1\nTo: me@example.org\n\nteam meeting\n"


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"To: me@example.org\n\n{text}" for text in ("cheap pills", "cheap offer", "team meeting")]
    tb.NaiveBayes(tb.Mail(), tune=False).fit(rows, ["spam", "spam", "ham"]).save("mail.tally")


@pytest.fixture
def piped(monkeypatch, capsysbinary):
    def run(command, message, status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(message))))
        assert main(command.split()) == status, capsysbinary.readouterr().err
        output, run.errors = capsysbinary.readouterr()
        return output

    return run


def test_filter_adds_the_models_answer(piped):
    confidence = tb.load("mail.tally").predict_proba([SPAM])[0, 1]
    expected = (
        b"X-Tallybayes: spam; confidence=%.4f\nTo: me@example.org\n\ncheap pills, caf\xe9\n" % confidence
    )
    assert piped("filter mail.tally", SPAM) == expected
    assert piped("filter mail.tally", expected) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot suspend a process by a signal")
def test_a_filter_that_is_suspended_while_it_writes_loses_nothing():
    Path("long.eml").write_bytes(message := HAM + b"team meeting\n" * 100_000)
    command = [sys.executable, "-u", "-m", "tallybayes", "filter", "mail.tally"]
    with (
        open("long.eml") as source,
        subprocess.Popen(command, 0, stdin=source, stdout=subprocess.PIPE) as run,
    ):
        start = run.stdout.read(1)
        run.send_signal(signal.SIGSTOP)
        os.waitpid(run.pid, os.WUNTRACED)
        run.send_signal(signal.SIGCONT)
        assert (start + run.stdout.read()).partition(b"\n")[2] == message.partition(b"\n")[2]


def test_filter_takes_options_for_doubt_and_costs(piped):
    assert piped("filter mail.tally --min-confidence 0.999", SPAM).startswith(b"X-Tallybayes: unsure;")
    Path("costs.csv").write_text("truth,answer,cost\nham,spam,1000\n")
    assert piped("filter mail.tally --costs costs.csv", SPAM).startswith(b"X-Tallybayes: ham;")


def test_filter_also_works_with_a_model_of_texts(piped):
    tb.NaiveBayes(tune=False).fit(["cheap", "tallybayes confidence"], ["spam", "ham"]).save("text.tally")
    assert piped("filter text.tally", SPAM).startswith(b"X-Tallybayes: spam;")


@pytest.mark.parametrize(
    "arguments", ["", "gone", "cut", "table", "mail.tally --what", "mail.tally --costs x"]
)
def test_any_failure_keeps_the_mail(piped, arguments):
    Path("cut").write_bytes(Path("mail.tally").read_bytes()[:-9])
    tb.NaiveBayes(tune=False).fit([[0], [2], [4], [6]], list("aabb")).save("table")
    assert piped(f"filter {arguments}", SPAM, status=75) == b""
    assert piped.errors.startswith(b"Error: ")


def test_filter_starts_without_the_slow_imports():
    code = (
        "import sys; from tallybayes.cli import main; assert main(['filter', 'mail.tally']) == 0\n"
        "assert not {'pyarrow', 'rich', 'scipy', 'lxml'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], input=SPAM, check=True, stdout=subprocess.DEVNULL)


def test_a_message_is_learned_and_forgotten_under_a_label(piped):
    before = tb.load("mail.tally").predict_proba([SPAM])
    Path("message.eml").write_bytes(SPAM)
    piped("update mail.tally message.eml", b"", status=1)
    assert b"--label" in piped.errors
    piped("update mail.tally message.eml --label lists", b"")
    assert tb.load("mail.tally").classes_.tolist() == ["ham", "lists", "spam"]
    stored = b"From ann Mon Jan  1 09:00:00 2024\nStatus: RO\n" + piped("filter mail.tally", SPAM) + b"\n"
    piped("forget mail.tally - --label lists", stored)
    assert tb.load("mail.tally").predict_proba([SPAM]) == pytest.approx(before)


def test_a_piped_message_gets_one_answer_and_its_parts_are_named(piped):
    assert [line[:5] for line in piped("predict mail.tally -", SPAM).splitlines()[1:]] == [b"spam,"]
    assert b"spam" in piped("predict mail.tally --text cheap", b"")
    assert re.search(rb"body.*cheap|cheap.*body", piped("explain mail.tally -", SPAM))


@pytest.mark.parametrize("agent", ["procmail", "maildrop"])
def test_the_manuals_recipe_delivers_and_defers(agent, tmp_path):
    if not (shutil.which(agent) or os.environ.get("CI")):
        pytest.skip(f"{agent} is not installed")
    recipe = re.search(rf"### {agent}\n.*?```text\n(.*?)```", PAGE, re.S)[1]
    program = f"env PYTHONPATH={Path(tb.__file__).parents[1]} {sys.executable} -m tallybayes filter"
    Path("rules").write_text(recipe.replace("$HOME", str(tmp_path)).replace("tallybayes filter", program))
    known = [f"To: me@example.org\n\n{text}" for text in ("cheap pills", "team meeting")]
    tb.NaiveBayes(tb.Mail(), tune=False).fit(known * 50, ["spam", "ham"] * 50).save("mail.tally")
    Path("rules").chmod(0o600)
    for folder in "Maildir", "Maildir/.Spam":
        for name in "cur", "new", "tmp":
            Path(folder, name).mkdir(parents=True)

    def deliver(message):
        command = [agent, *["-m"] * (agent == "procmail"), tmp_path / "rules"]
        return subprocess.run(command, input=message, capture_output=True).returncode

    def delivered(folder):
        return sorted(path.read_bytes().split(b";")[0] for path in Path(folder, "new").iterdir())

    assert [deliver(message) for message in (SPAM, HAM, HAM.replace(b"team meeting", b"cheap"))] == [0] * 3
    os.remove("mail.tally")
    assert deliver(HAM) == 75
    assert delivered("Maildir/.Spam") == [b"X-Tallybayes: spam"]
    assert delivered("Maildir") == [b"X-Tallybayes: ham", b"X-Tallybayes: unsure"]
