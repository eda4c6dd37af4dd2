"""Formats that we do not read. Each is refused by name, since as a table it would give nonsense."""

from __future__ import annotations

import glob
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from .inputs import Input, display

_UNPACK = "Unpack it, and give the folder or the files that it holds."
# What follows the file's name in the message, by how the file starts.
_BINARY = {
    rb"(?s).{257}ustar(?:\0|  \0)": f"is a tar archive. {_UNPACK}",
    rb"7z\xbc\xaf|Rar!\x1a": f"is a 7z or RAR archive. {_UNPACK}",
    rb"FEA1\0": "is in the first version of Feather. Write it again with a recent Arrow, or as Parquet.",
    rb"SQLite format 3\0": "is a SQLite database. Export a table as Parquet or CSV.",
    rb"\x93NUMPY|\x80[\x04\x05]\x95": "is a NumPy or pickle file. Load it in Python instead.",
    rb"%PDF-\d": "is a PDF. Extract its text first.",
    rb"\x89HDF\r\n": "is an HDF5 file. Load it in Python instead.",
    rb"Obj\x01": "is an Avro file. Export it as Parquet or CSV.",
    rb"RD[AX][23]\n|X\n\0\0\0[\x02\x03]": "is an R data file. Export it with write.csv.",
}
_VERSIONED = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
_WORKBOOK_PART = re.compile(r"(?i)xl[/\\]workbook\.|content\.xml$")
_LIBSVM_LINE = re.compile(r"[-+\d.,e]++(?: qid:\d++)?(?:[ \t]++\d++:[-+\d.eE]++)++\s*+(?:#.*)?")
_ORANGE_TYPES = {"continuous", "discrete", "string", "time", "basket", "c", "d", "s", "t"}
_ORANGE_ROLES = {"", "class", "meta", "ignore", "weight", "c", "m", "i", "w"}


def refuse_binary(data: Input) -> None:
    for start, problem in _BINARY.items():
        if re.match(start, data.start):
            raise InputError(f"{data.name} {problem}")
    if data.start.startswith(b"PK\x03\x04"):
        # A damaged archive is left to the reader of workbooks, which reports it.
        with suppress(zipfile.BadZipFile, OSError, UnicodeError, NotImplementedError), data.open() as file:
            if not any(map(_WORKBOOK_PART.match, zipfile.ZipFile(file).namelist())):
                raise InputError(f"{data.name} is a zip archive, and not a workbook. {_UNPACK}")


def refuse_versioned(path: str) -> None:
    """These formats keep superseded rows in their Parquet files, and only a log says which are current."""
    for folder in (whole := Path(path).resolve(), *whole.parents):
        for log, name in _VERSIONED.items():
            if glob.glob(log, root_dir=folder):
                raise InputError(
                    f"{display(path)} {'is' if folder == whole else 'is part of'} {name} table, whose "
                    "files may hold rows that have been deleted or replaced. Export it as Parquet."
                )


def refuse_libsvm(name: str, head: str) -> None:
    lines = [line for line in head.splitlines()[:20] if line.strip() and not line.startswith("#")]
    if 2 * sum(bool(_LIBSVM_LINE.fullmatch(line)) for line in lines) > len(lines):
        raise InputError(
            f"{name} is in LIBSVM format. Read it in Python, with "
            "X, y = sklearn.datasets.load_svmlight_file(path), and give X and y to NaiveBayes().fit."
        )


def refuse_orange(name: str, rows: Sequence[list[str]]) -> None:
    """Orange puts a row of types and a row of roles below the names."""
    if len(rows) < 3 or len(rows[0]) < 2:
        return
    types, roles = ([cell.strip() for cell in row] for row in rows[1:3])
    # A discrete column may list its values in place of its type.
    are_types = all(cell in _ORANGE_TYPES or not cell or " " in cell for cell in types)
    are_roles = all(word in _ORANGE_ROLES or "=" in word for cell in roles for word in cell.split())
    # Single letters alone may well be data, unless most columns have no role.
    spelt_out = any(len(cell) > 1 and cell in _ORANGE_TYPES | _ORANGE_ROLES for cell in types + roles)
    abbreviated = _ORANGE_TYPES.issuperset(types) and 2 * sum(map(bool, roles)) < len(types) and "c" in roles
    if are_types and are_roles and _ORANGE_TYPES.intersection(types) and (spelt_out or abbreviated):
        raise InputError(
            f"{name} is in Orange's format, whose second and third rows describe the columns. "
            "Delete those two rows."
        )
