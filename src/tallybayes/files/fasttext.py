"""A text on each line, with its label anywhere in it as `__label__NAME`, or with none."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .inputs import Input
from .source import Batches, Cells, RawBlock, Source, numbered

# The look-behind follows the prefix so that the search can skip ahead to it.
LABEL = re.compile(r"__label__(?<!\S__label__)(\S*)\s*")


class FastText(Source):
    format = "fasttext"

    def __init__(self, data: Input, *, labelled: bool) -> None:
        self.name, self.live, self._data, self._labelled = data.name, data.live, data, labelled
        self.names = ["label", "text"] if labelled else ["text"]

    def batches(self, names: Sequence[str]) -> Batches:
        unseen = 1
        for first, lines in self._data.lines():
            texts = {first + i: line for i, line in enumerate(lines) if line and not line.isspace()}
            if not texts:
                continue
            # Without labels, a blank line between others is a row, so that answers line up with lines.
            numbers = list(texts) if self._labelled else range(unseen, max(texts) + 1)
            unseen = numbers[-1] + 1
            pieces = [LABEL.split(texts.get(number, "")) for number in numbers]
            cells: dict[str, Cells] = {
                "label": [parts[1::2] for parts in pieces],
                "text": ["".join(parts[::2]).strip() for parts in pieces],
            }
            yield RawBlock(cells, len(numbers), numbered(self.name, "line", numbers), self._data.done)
