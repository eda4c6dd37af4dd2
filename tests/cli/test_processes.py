"""What only real processes show: imports, pipes, locks and the demo."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest
from filelock import FileLock

import tallybayes as tb

EXAMPLES = Path(__file__).parents[2] / "examples"


def start(*args, **options):
    command = [sys.executable, "-m", "tallybayes", *map(str, args)]
    return subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True, **options)


@pytest.fixture
def model(tmp_path):
    tb.NaiveBayes(tune=False).fit(["good", "bad"], ["好", "no"]).save(path := tmp_path / "m.tally")
    return path


def test_one_prediction_imports_nothing_heavy(tmp_path):
    tb.train(EXAMPLES / "phone_reviews.csv").save(path := tmp_path / "m.tally")
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    out, err = start("predict", path, "--text", "Excellent", "--accuracy", 0.9, env=environment).communicate()
    assert out.startswith("prediction,confidence\npositive,")
    imported = set(re.findall(r"\| +(\w+)", err))
    assert "numpy" in imported and not imported & {"pyarrow", "scipy", "pandas", "rich", "starlette"}


def test_piped_json_lines_are_answered_as_they_arrive(model):
    with start("predict", model, "-", "--keep", "id", encoding="utf-8") as process:
        for id, (text, label) in enumerate([("good", "好"), ("bad", "no")]):
            print(json.dumps({"id": id, "text": text}), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            assert answer == {"id": id, "prediction": label, "confidence": pytest.approx(2 / 3)}
        assert process.communicate() == ("", "") and process.returncode == 0


def test_piped_lines_before_a_bad_one_are_answered(model):
    process = start("predict", model, "-", encoding="utf-8")
    out, err = process.communicate('{"text": "bad"}\n{"text": "good"}\n{"text": \n')
    assert [json.loads(line)["prediction"] for line in out.splitlines()] == ["no", "好"]
    assert process.returncode == 1 and "line 3" in err


@pytest.mark.parametrize("args", [("predict", "--text", "good"), ("inspect",)])
def test_a_closed_pipe_is_quiet(model, args):
    with start(*args, model) as process:
        process.stdout.close()
        assert process.stderr.read() == ""


def test_an_ascii_terminal_gets_escapes(model):
    out, err = start("inspect", model, env=os.environ | {"PYTHONIOENCODING": "ascii"}).communicate()
    assert r"\u597d" in out and err == ""


def test_concurrent_updates_all_count(model, tmp_path):
    (data := tmp_path / "new.csv").write_text("text,label\nawful,no\n")
    (link := tmp_path / "link").symlink_to(model)
    # All are made to wait, so that they surely overlap.
    with FileLock(f"{model.resolve()}.lock"):
        processes = [start("update", path, data) for path in (model, link, model)]
        assert all("Waiting" in process.stderr.readline() for process in processes)
    totals = sorted(re.search(r"has (\d) rows", process.communicate()[0])[1] for process in processes)
    assert totals == ["3", "4", "5"]
    assert tb.load(model).predict_proba([""])[0] == pytest.approx([4 / 5, 1 / 5])


def test_in_the_demo_only_the_default_model_reads_negated_praise(tmp_path):
    demo = EXAMPLES / "demo.py"
    complaint = runpy.run_path(str(demo))["COMPLAINT"]
    assert complaint not in (EXAMPLES / "phone_reviews.csv").read_text(encoding="utf-8")
    environment = {name: value for name, value in os.environ.items() if name != "FORCE_COLOR"}
    out = subprocess.check_output([sys.executable, demo], cwd=tmp_path, env=environment, text=True)
    answers = re.findall(rf"explain (\S+) --text '{re.escape(complaint)}'\nAnswer +(\w+)", out)
    assert answers == [("textbook.tally", "positive"), ("reviews.tally", "negative")]
    assert "model-written and model-labelled" in out and not list(tmp_path.iterdir())
