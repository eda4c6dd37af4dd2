"""Booleans that one source spells as words and another as numbers."""

from ...data.columns import strings
from ...kernels import Array

FLAGS = strings(["true", "1", "false", "0"])
FLAG_HASHES = FLAGS.hashes(True)


def with_flags_alike(found: Array, hashes: Array, of_flags: Array, unknown: int) -> Array:
    """Where only one of true and 1 is known, the other is found in its place; so too false and 0.

    `found` and `of_flags` are what a look-up gave for the cells with these `hashes`, and for FLAG_HASHES.
    """
    for flag, twin in (0, 1), (1, 0), (2, 3), (3, 2):
        if of_flags[flag] == unknown != of_flags[twin]:
            found[hashes == FLAG_HASHES[flag]] = of_flags[twin]
    return found
