"""Running commands in the tests' own process."""

import csv
import io
import json
from pathlib import Path

import pytest

from tallybayes.cli import main

REVIEWS = Path(__file__).parents[2] / "examples" / "phone_reviews.csv"
# Three words, and three tokens in each class: P(good | yes) = 3/6 and P(good | no) = 1/6.
TINY = "text,mood\ngood good phone,yes\nbad bad phone,no\n"


class Terminal:
    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, command, *more, status=0):
        """The words of `command`, then `more` as they are. Gives the standard output."""
        assert main([*command.split(), *map(str, more)]) == status, self.capsys.readouterr().err
        out, self.err = self.capsys.readouterr()
        return out

    def rows(self, *args):
        return list(csv.DictReader(io.StringIO(self(*args))))

    def json(self, *args):
        return json.loads(self(*args, "--json"), parse_constant=pytest.fail)

    def error(self, *args, status=1):
        assert self(*args, status=status) == ""
        assert self.err.startswith("Error: ") and self.err.count("\n") == 1
        return self.err


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")
