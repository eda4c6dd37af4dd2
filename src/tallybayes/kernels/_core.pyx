# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: auto_pickle=False, binding=False
"""Strings, count tables and text, for Python: arguments and ownership, no policy. See _core.pyi."""

from cpython.buffer cimport PyBuffer_FillInfo
from libc.math cimport log
from libc.stdint cimport uint16_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memset

cimport cython

import os

from functools import lru_cache

import numpy as np

include "base.pxi"
include "text/declarations.pxi"

fold_init()
tokens_init()
keys_seed = int.from_bytes(os.urandom(8), "little")


def commit(list steps):
    """Run compiled calls back to back. No bytecode runs between them, so no interrupt can."""
    for function, arguments in steps:
        function(*arguments)


include "text/arguments.pxi"
include "text/strings.pxi"
include "text/weights.pxi"
include "text/table.pxi"
include "text/top_up.pxi"
include "text/text.pxi"
