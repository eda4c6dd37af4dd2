"""The model file's outer layer: a JSON header and raw arrays, with a version and a checksum.

    signature | version (uint32) | header size (uint32) | header | arrays | SHA-256 of all before

Numbers are little-endian. The header's "arrays" lists each one's name, dtype and length, in order.
"""

from __future__ import annotations

import hashlib
import io
import json
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from ..errors import InputError
from ..kernels import Array

# Like PNG's, it shows when a transfer has changed line ends or dropped the top bit.
SIGNATURE = b"\x89TALLY\r\n"
VERSION = 3
_START = struct.Struct("<8sII")
_DTYPES = ("uint8", "uint16", "uint32", "uint64", "float64")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_BYTES_WORTH_A_THREAD = 1 << 22  # Their checksum takes some milliseconds.


def _narrowed(array: Array) -> Array:
    """In the smallest type that holds it exactly, since most counts are small whole numbers."""
    largest = array.max(initial=0)
    if array.dtype.kind == "f" and not (array.min(initial=0) >= 0 and largest < 2**53):
        return np.ascontiguousarray(array)
    narrow = array.astype(np.min_scalar_type(int(largest)), order="C", copy=False)
    return narrow if array.dtype.kind != "f" or (narrow == array).all() else np.ascontiguousarray(array)


def pack(header: dict[str, Any], arrays: dict[str, Array]) -> Iterator[bytes]:
    """The file's bytes, in pieces."""
    arrays = {name: _narrowed(array) for name, array in arrays.items()}
    listed = [[name, array.dtype.name, len(array)] for name, array in arrays.items()]
    text = json.dumps(header | {"arrays": listed}, allow_nan=False, separators=(",", ":")).encode()
    checksum = hashlib.sha256()
    for data in (_START.pack(SIGNATURE, VERSION, len(text)), text, *map(np.ndarray.tobytes, arrays.values())):
        checksum.update(data)
        yield data
    yield checksum.digest()


def damaged(name: str, reason: object) -> InputError:
    return InputError(f"{name} is damaged: {reason}. Restore it from a copy, or train the model again.")


def _check_signature(start: bytes, name: str) -> None:
    if not start.startswith(SIGNATURE):
        raise InputError(
            f"{name} is not a tallybayes model. Give a file written by `tallybayes train` or by save()."
        )


def read(file: BinaryIO, name: str) -> bytes:
    """The rest of the file, unless its first bytes show that it is not a model."""
    _check_signature(start := file.read(len(SIGNATURE)), name)
    if isinstance(file, io.FileIO) and file.seekable():
        file.seek(-len(start), io.SEEK_CUR)  # Joining the two parts would copy the whole model.
        return file.read()
    return start + file.read()


@contextmanager
def checking(data: bytes, name: str) -> Iterator[None]:
    """Refuse a file that is not a model, is too new, or fails its checksum.

    A large file's checksum is worked out while the block runs, so the block must trust nothing in it. A
    wrong checksum is reported in place of whatever the block raised.
    """
    _check_signature(data, name)
    if len(data) < _START.size + _CHECKSUM_BYTES:
        raise damaged(name, "it is cut short")
    if (version := _START.unpack_from(data)[1]) > VERSION:
        raise InputError(
            f"{name} has format version {version}, which is newer than this tallybayes reads ({VERSION}). "
            "Upgrade tallybayes; if it is up to date, the file is damaged."
        )
    checksum = hashlib.sha256()
    summing = threading.Thread(
        target=checksum.update, args=(memoryview(data)[:-_CHECKSUM_BYTES],), daemon=True
    )

    def require_match() -> None:
        if checksum.digest() != data[-_CHECKSUM_BYTES:]:
            raise damaged(name, "its checksum does not match, so it was cut short or changed") from None

    if len(data) < _BYTES_WORTH_A_THREAD:
        summing.run()
        require_match()
        yield
        return
    summing.start()
    try:
        yield
    finally:
        summing.join()
        require_match()


def contents(data: bytes) -> tuple[int, Any, dict[str, Array]]:
    """The version, the header and the arrays, within `checking`. A false header may raise anything."""
    _, version, size = _START.unpack_from(data)
    body, at = memoryview(data)[:-_CHECKSUM_BYTES], _START.size + size
    header, arrays = json.loads(bytes(body[_START.size : at]), parse_constant=int), {}
    for key, dtype, length in header["arrays"]:
        if dtype not in _DTYPES or length < 0:
            raise ValueError("an array's type or length is wrong")
        arrays[key] = np.frombuffer(body, dtype, length, at)  # It refuses to pass the end.
        at += arrays[key].nbytes
    if at != len(body) or version < 1:
        raise ValueError("its parts do not add up to its size")
    return version, header, arrays
