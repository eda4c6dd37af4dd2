"""Matching strings to categories inside an ONNX graph, whatever their letter case, spaces or Unicode form.

ONNX can neither fold a string nor take one apart, but it can join two and match a pattern. So each string
gets every length of padding before it, which brings each of its characters in turn to one fixed place. A few
patterns test the character there, and their answers are the bits of a number for what it folds to. From
those numbers comes a hash, which is the same for all the spellings of a category.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...features.operations import CannotExport
from ...kernels import Array, _arrays
from ..characters import DROP, JOINER, SPACE, characters
from .graph import Graph, Tensor

_HANGUL = range(0xAC00, 0xD7A4)  # Its syllables decompose by arithmetic, and so are not in the tables.
_BASE = 0x9E3779B97F4A7C15  # A hash is a polynomial in this, modulo 2 ** 64.
_MOST_PLACES = 1000  # As far as a pattern can count.
_SLACK = 16  # Characters beyond a category's own: outer tabs, invisible marks, or the zeros of 1.00.
_FOREIGN = "\ufffe"  # Stands for all the characters that no category has.


class StringHashes(NamedTuple):
    whole: Tensor
    code: Tensor  # That of each string without its leading zeros.


class StringHasher:
    """Gives hashes by which the `known` strings can be told from each other, and from any other."""

    def __init__(self, graph: Graph, known: Iterable[str], exact: bool) -> None:
        self.graph, self.exact = graph, exact
        runs, traits, folds, _ = characters()
        traits = np.zeros(0x110000, int) if exact else np.repeat(traits, runs)
        self._folds: dict[str, str] = {}  # What characters fold to.
        self._spaces = ""
        if not exact:
            kinds = traits & 7
            self._folds = {chr(code): unicodedata.normalize("NFD", chr(code)) for code in _HANGUL}
            self._folds |= {chr(code): "".join(map(chr, parts)) for code, parts in folds.items()}
            self._folds |= dict.fromkeys(map(chr, np.flatnonzero(np.isin(kinds, (DROP, JOINER)))), "")
            self._spaces = "".join(map(chr, np.flatnonzero(kinds == SPACE)))
        self._translation = str.maketrans(self._folds)
        folded = [self._folded(value) for value in known]
        longest = max(map(len, folded), default=0)
        if longest + _SLACK > _MOST_PLACES:
            raise CannotExport(f"a category of {longest:,} characters to ONNX", "Export to .mjs.")
        self.places = min(longest + longest // 4 + _SLACK, _MOST_PLACES)
        alphabet = set("".join(folded) + self._spaces + "-.0123456789")
        changed = {character: into for character, into in self._folds.items() if alphabet.issuperset(into)}
        self._symbol_of = {character: character for character in sorted(alphabet)} | changed
        # Number 0 is also what lies past a string's end.
        self._symbols = list(dict.fromkeys(["", _FOREIGN, *self._symbol_of.values()]))
        # What each folded character multiplies the polynomial by, and then adds to it.
        codes = np.array(sorted(map(ord, {*alphabet, _FOREIGN})), np.uint64)
        steps = zip(codes.tolist(), _arrays.mixed(codes).tolist(), strict=True)
        self._steps = {chr(code): (1 if traits[code] >> 8 else _BASE, weight) for code, weight in steps}
        if not exact:  # Some lone accents fold to a space and a mark. With no weight, that space is trimmed.
            self._steps[" "] = _BASE, 0

    def _folded(self, text: str) -> str:
        return text.translate(self._translation)

    def _advance(self, folded: str) -> int:
        """How many places these characters take. Accents take none, so their order does not matter."""
        return sum(self._steps[character][0] != 1 for character in folded)

    def _polynomial(self, folded: str) -> int:
        total = 0
        for factor, weight in map(self._steps.__getitem__, folded):
            total = (total * factor + weight) % 2**64
        return total

    def of_known(self, values: Sequence[str]) -> Array:
        """The hashes that the graph gives to these strings."""
        trimmed = (self._folded(value).strip(self._spaces) for value in values)
        plain = (re.sub(r"\A(-?[0-9]+)\.0+\Z", r"\1", value) for value in trimmed)
        return np.array(list(map(self._polynomial, plain)), np.uint64)

    def _class(self, test: Callable[[str], object], negated: bool = False) -> str:
        """A pattern for one of the characters that fold to something that passes the test."""
        passing = (character for character, into in self._symbol_of.items() if test(into))
        codes = np.array(sorted(map(ord, passing)), int)
        runs = np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1) if len(codes) else [[0xFFFE]]
        ranges = "".join(f"\\x{{{run[0]:x}}}" + f"-\\x{{{run[-1]:x}}}" * (len(run) > 1) for run in runs)
        return f"[{'^' * negated}{ranges}]"

    def _read(self, strings: Tensor) -> Tensor:
        """Strings x places: the number of each character's symbol."""
        numbers = {symbol: at for at, symbol in enumerate(self._symbols)}
        paddings = np.array(["-" * (self.places - at) for at in range(self.places)], object)
        shifted = self.graph.constant(paddings)("StringConcat", strings)
        # Foreign characters have the number 1, so its bit is told by the characters that lack it.
        tests = [self._class(lambda into: not numbers[into] & 1, negated=True)]
        for bit in range(1, (len(numbers) - 1).bit_length()):
            tests.append(self._class(lambda into, bit=bit: numbers[into] >> bit & 1))  # type: ignore[misc]
        bits = (shifted("RegexFullMatch", pattern=f"(?s).{{{self.places}}}{test}.*") for test in tests)
        return self.graph.added([found.where(1 << bit, 0) for bit, found in enumerate(bits)])

    def hashes(self, cells: Tensor) -> StringHashes:
        """For a tensor of strings, rows x columns. Each distinct string is read once."""
        # With one more string that is not empty, no tensor is.
        listed = self.graph.joined([np.array(["-"], object), cells("Reshape", [-1])], axis=0)
        strings, _, which = self.graph.node("Unique", listed, outputs=3, sorted=0)
        which = which("Slice", [1], [2**62])("Reshape", cells("Shape"), allowzero=1)
        if self.exact:
            strings = strings("Unsqueeze", [1])
        else:  # Databases pad strings with any number of spaces, and this trims them.
            strings = self.graph.node("StringSplit", strings, outputs=2, maxsplit=0)[0]
        symbols = self._read(strings)

        def has_passed(test: Callable[[str], object], reverse: int = 0) -> Tensor:
            marks = np.array([bool(test(symbol)) for symbol in self._symbols], np.int64)
            return symbols.index_into(marks)("CumSum", 1, reverse=reverse) > 0

        def is_visible(symbol: str) -> str:
            return symbol.strip(self._spaces)

        def one(pattern: str) -> str:
            return self._class(re.compile(pattern).fullmatch)

        blank = self._class(lambda into: not is_visible(into))
        decimal = f"{blank}*{one('-')}?{one('[0-9]+')}+{one('[.]')}{one('0+')}+{blank}*"
        fraction = strings("RegexFullMatch", pattern=decimal) & has_passed(lambda symbol: symbol == ".")
        kept = has_passed(is_visible) & has_passed(is_visible, reverse=1) & ~fraction
        is_long = strings("RegexFullMatch", pattern=f"(?s).{{{self.places}}}.+")
        weights = np.array(list(map(self._polynomial, self._symbols)), np.uint64).view(np.int64)
        advances = np.array(list(map(self._advance, self._symbols)), np.int64)
        powers = np.cumprod(np.r_[np.uint64(1), np.full(self.places * advances.max(), _BASE, np.uint64)])

        def hash_of(kept: Tensor) -> Tensor:
            own = kept.where(symbols, 0)
            after = own.index_into(advances)("CumSum", 1, reverse=1, exclusive=1)
            total = (own.index_into(weights) * after.index_into(powers.view(np.int64))).wrapping_sum()
            return which.index_into(is_long.where(-1, total)("Reshape", [-1]))

        significant = has_passed(lambda symbol: is_visible(symbol).strip("0"))
        return StringHashes(hash_of(kept), hash_of(kept & significant))
