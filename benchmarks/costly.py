"""Inputs for `memory.costs`. Each case writes its files, and names the command to run on them."""

from __future__ import annotations

import gzip
import json
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

import tallybayes as tb
from tallybayes import limits

MEGABYTE = 1 << 20


class Case(NamedTuple):
    work: str
    command: str
    outcome: str = "done"
    most_bytes: float = 500e6
    most_seconds: int = 10

    @property
    def arguments(self) -> list[str]:
        return self.command.split()


def cases(folder: Path) -> Iterator[Case]:
    for group in _small_files, _workbooks, _many_classes, _limits, _mail:
        with warnings.catch_warnings(action="ignore", category=tb.Notice):
            yield from group(folder)


def _train(name: str) -> str:
    return f"train {name} --no-tune -o model"


def _small_files(folder: Path) -> Iterator[Case]:
    rows = np.r_[np.zeros(64, np.int32), np.ones(200_000, np.int32)]
    texts = pa.DictionaryArray.from_arrays(rows, ["short", "x" * 5000])
    pq.write_table(pa.table({"text": texts, "label": rows}), folder / "a.parquet", store_schema=False)
    yield Case("Parquet: 64 short rows, then 200,000 copies of 5 kB", _train("a.parquet"), most_seconds=20)

    blank = gzip.compress(b"\n" * (4 * MEGABYTE))
    (folder / "blank.gz").write_bytes(gzip.compress(b"text,label\nx,a\n") + blank * 64)
    yield Case("A gzip of 268 million blank lines", _train("blank.gz"), "refused")


def _workbooks(folder: Path) -> Iterator[Case]:
    book = openpyxl.Workbook()
    for row in ["text", "label"], ["CELL", "a"], ["y", "b"]:
        book.active.append(row)
    book.save(folder / "small.xlsx")
    notes = book.create_sheet("notes")
    notes["A1"] = notes["CQ1048576"] = "stray"
    book.save(folder / "sparse.xlsx")
    yield Case("A workbook whose unused sheet has a cell at CQ1048576", _train("sparse.xlsx"))

    small = zipfile.ZipFile(folder / "small.xlsx")
    with small, zipfile.ZipFile(folder / "giant.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as giant:
        for name in small.namelist():
            before, cell, after = small.read(name).partition(b"CELL")
            with giant.open(name, "w", force_zip64=True) as part:
                part.writelines([before, *[b"x" * MEGABYTE] * (2048 if cell else 0), after])
    yield Case("A workbook with a cell of 2 GB", _train("giant.xlsx"), "refused")


def _many_classes(folder: Path) -> Iterator[Case]:
    labels = np.arange(limits.CLASSES)
    texts = [f"word{label}" for label in labels]
    tb.NaiveBayes(tune=False).fit(texts, labels).save(folder / "texts.tally")
    (folder / "texts.csv").write_text("\n".join(["text", *texts[:10_000]]))
    yield Case(
        "`predict` of 10,000 rows with 100,000 classes", "predict texts.tally texts.csv", most_seconds=20
    )

    tb.NaiveBayes(tune=False).fit(texts[:10_000], labels[:10_000]).save(folder / "fewer.tally")
    yield Case("`inspect --json` with 10,000 classes", "inspect fewer.tally --json")

    def table(rows: int) -> dict[str, np.ndarray]:
        a, b, c = np.random.default_rng(0).integers(4, size=(3, rows))
        return {"a": a.astype(str), "b": b.astype(str), "c": c + 0.5}

    few = table(2000)
    model = tb.NaiveBayes(dict.fromkeys("ab", tb.Categorical())).fit(few, (few["a"] == few["b"]).astype(int))
    model.partial_fit(table(len(labels)), labels).save(folder / "table.tally")
    (folder / "row.csv").write_text("a,b,c\n1,2,0.5\n")
    yield Case("One row of a tuned table with 100,000 classes", "predict table.tally row.csv", most_bytes=2e9)


def _limits(folder: Path) -> Iterator[Case]:
    at_limit = {"most_bytes": 3e9, "most_seconds": 30}
    text = "cheap pills " * ((limits.CELL_BYTES - 100) // 12)
    (folder / "cell.csv").write_text(f'text,label\n"{text}",a\ny,b\n')
    yield Case("CSV with a cell of 128 MB", _train("cell.csv"), **at_limit)
    (folder / "cell.json").write_text(json.dumps([{"text": text, "label": "a"}, {"text": "y", "label": "b"}]))
    yield Case("A JSON array with a cell of 128 MB", _train("cell.json"), **at_limit)

    names = [*(f"c{at}" for at in range(limits.COLUMNS - 1)), "label"]
    rows = [names, *([str(value)] * len(names) for value in (1, 2, 1, 2))]
    (folder / "wide.csv").write_text("\n".join(map(",".join, rows)))
    yield Case("CSV with 100,000 columns", _train("wide.csv"), most_bytes=3e9, most_seconds=60)


def _mail(folder: Path) -> Iterator[Case]:
    html = b"Content-Type: text/html\n\n"
    nested = b"".join(
        b"Content-Type: multipart/mixed; boundary=%d-\n\n--%d-\n" % (n, n) for n in range(50_000)
    )
    messages = {
        "nested": nested + b"\n" * MEGABYTE,
        "forwarded": b"Content-Type: message/rfc822\n\n" * 250 + b"x" * 240_000,
        "parts": b"Content-Type: multipart/mixed; boundary=x\n\n" + b"--x\n\n" * MEGABYTE,
        "headers": b"To: a\n" + b"a:\n" * (4 * MEGABYTE),
        "words": (b"Subject: " + b"=?x?q?" * 2000 + b"\n") * 500,
        "parameters": b"Content-Type: multipart/mixed; boundary=x\n\n"
        + (b'--x\nContent-Type: text/plain; a="\xe9' + b";" * 5000 + b"\n\n") * 1000,
        "tags": html + b"<b>" * 70_000 + b"</i>" * 70_000,
        "attributes": html + b"<a " + b" ".join(b"a%d" % n for n in range(70_000)) + b">",
        "line": b"To: a\n\n" + b"x" * (200 * MEGABYTE),
    }
    (folder / "mail").mkdir()
    for name, message in messages.items():
        (folder / "mail" / name).write_bytes(message)
    tb.NaiveBayes(tb.Mail()).fit(["cheap pills", "team meeting"], ["spam", "ham"]).save(folder / "mail.tally")
    yield Case(f"{len(messages)} messages, each far past a limit", "predict mail.tally mail", most_seconds=20)
