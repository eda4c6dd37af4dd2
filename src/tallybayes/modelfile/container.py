"""The model file's outer layer: a JSON header and raw arrays, with a version and a checksum.

    signature | version (uint32) | header size (uint32) | header | arrays | SHA-256 of all before

Numbers are little-endian. The header's "arrays" lists each one's name, dtype and length, in order.
"""

from __future__ import annotations

import hashlib
import json
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import InputError
from ..kernels import Array

# Like PNG's, it shows when a transfer has changed line ends or dropped the top bit.
SIGNATURE = b"\x89TALLY\r\n"
VERSION = 2
_START = struct.Struct("<8sII")
_DTYPES = ("uint8", "uint16", "uint32", "uint64", "float64")
_CHECKSUM = hashlib.sha256().digest_size


def _narrowed(array: Array) -> Array:
    """Most counts are small whole numbers."""
    if array.dtype.kind == "f" and not ((array >= 0) & (array < 2**53) & (array == np.floor(array))).all():
        return np.ascontiguousarray(array)
    return array.astype(np.min_scalar_type(int(array.max(initial=0))))


def pack(header: dict[str, Any], arrays: dict[str, Array]) -> Iterator[bytes]:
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


def check_signature(start: bytes, name: str) -> None:
    if not start.startswith(SIGNATURE):
        raise InputError(
            f"{name} is not a tallybayes model. Give a file written by `tallybayes train` or by save()."
        )


def unpack(data: bytes, name: str) -> tuple[Any, dict[str, Array]]:
    """The header and the arrays. Beyond InputError, a header that lies raises what it may."""
    check_signature(data, name)
    if len(data) < _START.size + _CHECKSUM:
        raise damaged(name, "it is cut short")
    _, version, size = _START.unpack_from(data)
    if version > VERSION:
        raise InputError(
            f"{name} has format version {version}, which is newer than this tallybayes reads ({VERSION}). "
            "Upgrade tallybayes; if it is up to date, the file is damaged."
        )
    body = memoryview(data)[:-_CHECKSUM]
    if hashlib.sha256(body).digest() != data[-_CHECKSUM:]:
        raise damaged(name, "its checksum does not match, so it was cut short or changed")
    at = _START.size + size
    header, arrays = json.loads(bytes(body[_START.size : at]), parse_constant=int), {}
    for key, dtype, length in header["arrays"]:
        if dtype not in _DTYPES or length < 0:
            raise ValueError("an array's type or length is wrong")
        arrays[key] = np.frombuffer(body, dtype, length, at)  # It refuses to pass the end.
        at += arrays[key].nbytes
    if at != len(body) or version < 1:
        raise ValueError("its parts do not add up to its size")
    return header, arrays
