"""Raw mail: each message is decoded into six texts, which are counted apart so that tuning can weigh them.

mime        bytes -> headers and parts
charsets    their bytes -> text
markup      HTML -> words, tags and links
texts       those -> the six texts
parallel    all that, for many messages on several cores
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, ClassVar, Self

import numpy as np

from ...data.batch import Batch
from ...data.columns import Column, cell_type, strings
from ...errors import InputError
from ...kernels import Array
from ...kernels._core import Strings
from ...threads import each
from ..base import Feature
from ..kind import ColumnFacts, Field, Kind
from ..shared.events import Event
from ..text import Text, TextFeature, TextSource


@dataclass(frozen=True, kw_only=True, repr=False)
class Mail(Kind):
    r"""Raw messages, as `bytes`, `str` or `email.message.Message`. Needs the `mail` extra.

    MIME, transfer encodings, charsets, encoded headers and HTML are decoded. Words are counted apart for
    the subject, the sender, the other headers, the body, the structure (the parts' types, file names and
    HTML tags) and the hosts of links, and explanations name that part. A malformed message is read as far
    as it can be. Files of mail get this kind by themselves; strings get it only when asked.

    What filters and mail programs add is not counted: only well-known headers are, a tag such as [SPAM]
    is taken out of the subject, and a message is taken out of SpamAssassin's report.

    event, ngrams, alpha, buckets: as for `Text`, for all six.
    as_stored: count those additions too, except the commonest filters' and mailboxes' headers. Models from
        files of format versions 1 and 2 do. Models that differ in it merge, and keep the first one's choice.

    >>> import tallybayes as tb
    >>> messages = ["Subject: hi\n\ncheap pills", "Subject: hi\n\nteam meeting"]
    >>> model = tb.NaiveBayes(tb.Mail(), tune=False).fit(messages, ["spam", "ham"])
    >>> model.predict(["Content-Transfer-Encoding: base64\n\nY2hlYXAgcGlsbHM="]).tolist()
    ['spam']
    """

    event: Event | None = None
    ngrams: int | None = None
    alpha: float | None = None
    buckets: int | None = None
    as_stored: bool | None = None

    cells: ClassVar = "bytes"
    views: ClassVar = ("subject", "sender", "headers", "body", "structure", "links")
    scoring_options: ClassVar = ("event", "alpha", "as_stored")
    shared_options: ClassVar = ("event",)
    free_form: ClassVar = True
    tuning_rows: ClassVar = Text.tuning_rows

    def __post_init__(self) -> None:
        self._flags("as_stored")
        try:
            checked = Text(**self._text_options)
        except InputError as error:
            raise InputError(str(error).replace("Text's", "Mail's", 1)) from None
        for option in self._text_options:
            object.__setattr__(self, option, getattr(checked, option))

    @property
    def _text_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name != "as_stored"}

    @property
    def is_likelihood(self) -> bool:
        return Text(**self._text_options).is_likelihood

    @classmethod
    def claim(cls, column: ColumnFacts) -> int:
        return 4 if column.values is not None and cell_type(column.values) == "bytes" else 0

    def fields(self, column: str, batch: Batch) -> list[Field]:
        return [Field(self, (column,), view=view) for view in self.views]

    def is_sound(self, field: Field, matrix_width: int) -> bool:
        return super().is_sound(field, matrix_width) and field.view in self.views and not matrix_width

    def resolved(self, tuned: bool) -> Self:
        return replace(self, ngrams=self.text(tuned).ngrams)

    def text(self, tuned: bool) -> Text:
        """How each of the six is counted. Negation tells sentiments apart, but nothing about mail."""
        return Text(negation=False, **self._text_options).resolved(tuned)

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        return MailFeature(field, tuned, n_classes)

    def identities(self, field: Field, batch: Batch, column: str) -> Array:
        """Of the six texts, so that a message is known again whatever a mail program has added to it."""
        texts, total = self.decoded(batch, column), np.zeros(batch.rows, np.uint64)
        for view in self.views:  # The factor tells a subject from a body that has the same words.
            total = total * np.uint64(31) + texts.hashes(_part_name(column, view), exact=True)
        return total

    def decoded(self, batch: Batch, column: str, threads: int = 1) -> Batch:
        """The six texts of each message, which are all that is counted. They are made once for a batch."""
        as_stored = bool(self.as_stored)
        with batch.cached(("mail lock", column), Lock):  # Tuning runs the six features on several threads.
            return batch.cached(
                ("mail", column, as_stored), lambda: _decode(batch, column, as_stored, threads)
            )


@dataclass(frozen=True)
class _PartOfMail(TextSource):
    mail: Mail
    column: str

    optional: ClassVar = True  # Most mail lacks one part or another.

    def read(self, batch: Batch, threads: int = 1) -> Strings:
        return self.mail.decoded(batch, self.column, threads).strings(self.name)


class MailFeature(TextFeature):
    """A text feature in all but where its texts come from."""

    @staticmethod
    def source_of(field: Field, tuned: bool) -> TextSource:
        mail, column = field.kind, field.column()
        assert isinstance(mail, Mail)
        return _PartOfMail(mail.text(tuned), _part_name(column, field.view), mail, column)


def _part_name(column: str, view: str) -> str:
    return view if column == "text" else f"{column} {view}"


def _decode(batch: Batch, column: str, as_stored: bool, threads: int) -> Batch:
    from .parallel import Job, texts_of_all  # The parsers are slow to import.

    messages = batch.messages(column)
    jobs = (Job(messages[cut], as_stored) for cut in batch.cuts())
    rows = [row for some in each(texts_of_all, jobs, threads) for row in some]
    columns: dict[str, Column] = {
        _part_name(column, view): strings([(row and getattr(row, view)) or None for row in rows])
        for view in Mail.views
    }
    return Batch(batch.rows, columns, place=batch.place)
