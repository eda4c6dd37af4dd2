"""A text on each line, with its label anywhere in it as `__label__NAME`, or with none."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..errors import notify, quote
from .inputs import Input
from .reader import Blocks, Cells, RawBlock, Reader, places

# The look-behind follows the prefix so that the search can skip ahead to it.
LABEL = re.compile(r"__label__(?<!\S__label__)(\S*)\s*")

# A separator inside a label, before a word. It does not match in 1,000 or in "__label__1, text".
_JOINED = re.compile(r"[,;|](?=[^\W\d])")


class FastText(Reader):
    format = "fasttext"

    def __init__(self, data: Input, *, labelled: bool) -> None:
        self.name, self.live, self._data, self._labelled = data.name, data.live, data, labelled
        self.names = ["label", "text"] if labelled else ["text"]
        self._noticed = False

    def blocks(self, names: Sequence[str]) -> Blocks:
        next_number = 1
        for first, lines in self._data.lines():
            texts = {first + i: line for i, line in enumerate(lines) if line and not line.isspace()}
            if not texts:
                continue
            # Without labels, a blank line between others is a row, so that answers line up with lines.
            numbers = list(texts) if self._labelled else range(next_number, max(texts) + 1)
            next_number = numbers[-1] + 1
            pieces = [LABEL.split(texts.get(number, "")) for number in numbers]
            cells: dict[str, Cells] = {
                "label": [parts[1::2] for parts in pieces],
                "text": ["".join(parts[::2]).strip() or None for parts in pieces],
            }
            self._notice_joined(numbers, pieces)
            yield RawBlock(cells, len(numbers), places(self.name, "line", numbers), self._data.done)

    def _notice_joined(self, numbers: Sequence[int], pieces: list[list[str]]) -> None:
        """Only a space ends a label, so a CSV file with this prefix loses each text's first word to it."""
        labels = {label for parts in pieces for label in parts[1::2]} if not self._noticed else set()
        if joined := set(filter(_JOINED.search, labels)):
            rows = zip(numbers, pieces, strict=True)
            number, label = next((n, label) for n, parts in rows for label in parts[1::2] if label in joined)
            self._noticed = True
            notify(
                f"{self.name}, line {number}: a label runs to the next space, so {quote(label)} is one "
                "class. If the text starts inside it, put a space in place of the separator."
            )
