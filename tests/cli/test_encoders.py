"""`--encoder`, in training and for a model whose encoder has moved."""

import shutil

import pytest
import tiny_encoder
from commanding import write
from tiny_encoder import requests


@pytest.fixture
def trained(run, tmp_path):
    """Trains `model` on old.csv. The texts of new.csv have synonyms that it never saw."""
    for name, rows in ("old.csv", requests(150)), ("new.csv", requests(60, seed=1, synonyms=slice(2, 4))):
        write(name, "\n".join(["text,label", *map(",".join, zip(*rows, strict=True))]))
    run("train old.csv -o model --encoder", tiny_encoder.build(tmp_path / "encoder"))


def test_a_model_trained_with_an_encoder_understands_synonyms(run, trained):
    run("train old.csv -o words")
    assert run.json("evaluate model new.csv")["accuracy"] > 0.9
    assert run.json("evaluate words new.csv")["accuracy"] < 0.7


@pytest.mark.parametrize(
    "command",
    [
        "predict model new.csv",
        "explain model new.csv",
        "evaluate model new.csv",
        "report model new.csv -o report.html",
        "audit model old.csv",
        "update model new.csv",
        "forget model few.csv",
        "retune model new.csv --new",
    ],
)
def test_each_command_asks_for_a_moved_encoder_and_then_does_what_it_did(run, trained, command):
    with open("old.csv") as rows:
        write("few.csv", "".join(rows.readlines()[:10]))
    shutil.copy("model", "spare")
    expected = run(command), run("predict model new.csv")
    shutil.move("spare", "model")
    shutil.move("encoder", "moved")
    assert "--encoder" in run.error(command)
    assert (run(command, "--encoder", "moved"), run("predict model new.csv --encoder moved")) == expected
