"""A text's vector from a pretrained encoder: the second field of a column of `Text(encoder=...)`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from .. import limits
from ..data.batch import Batch
from ..errors import InputError, quote
from ..kernels import Array, _core
from ..lazy import cached_property
from ..threads import each
from .base import Feature, FieldSettings
from .encoders import locate
from .encoders.encoder import Encoder, running
from .evidence import Contribution, Reasons
from .held_out import Classes, HeldOut, Parts
from .kind import Field, Kind
from .operations import CannotExport, Operations
from .vector import TextbookVectorFeature, TextbookVectorScorer, VectorFeature, VectorScorer

# A text takes milliseconds to encode, so threads share small pieces, and Ctrl-C is heard between them.
_ROWS_PER_PIECE = 64


def embedding_field(column: str, encoder: str) -> Field:
    """The field for a column's texts under the encoder that a user named, which is downloaded if need be."""
    name, (files, *_) = locate.fetch(encoder)
    former = files.former.fingerprint if files.former else None
    kind = Embedding(encoder=name, fingerprint=files.fingerprint, former_fingerprint=former)
    return Field(kind, (column,), running(files).width)


def reopened_encoder(recorded: str, options: Mapping[str, Any]) -> str:
    """What a `Text` from a model file should have as its encoder, given the options of `load`."""
    return os.fspath(options["encoder"]) if options.get("encoder") else locate.RecordedName(recorded)


@dataclass(frozen=True, kw_only=True, repr=False)
class Embedding(Kind):
    encoder: str | None  # Where to look for it. Only the fingerprint says which it is.
    fingerprint: str
    # That of `EncoderFiles.former`, so that older models of the same files still merge with this one.
    former_fingerprint: str | None = None

    cells: ClassVar = "string"
    internal: ClassVar = True
    free_form: ClassVar = True
    rows_per_piece: ClassVar = _ROWS_PER_PIECE
    tuning_rows: ClassVar = 5000  # Three weights need no more.

    def __repr__(self) -> str:
        return f"Embedding(encoder={self.encoder!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "running"}

    def counted(self) -> Self:
        fingerprint = self.former_fingerprint or self.fingerprint
        return replace(self, encoder=None, fingerprint=fingerprint, former_fingerprint=None)

    @cached_property
    def running(self) -> Encoder:
        """Found at its first use, so that a model can be inspected and merged without it."""
        return running(locate.find(self.encoder or "", self.fingerprint))

    def reopened(self, options: Mapping[str, Any]) -> Self:
        if not (encoder := options.get("encoder")):
            return self
        name, found = locate.fetch(os.fspath(encoder), to_train=False)
        if self.fingerprint not in (files.fingerprint for files in found):
            raise InputError(
                f"The encoder {quote(name, 200)} is different from the one that this model was trained with, "
                f"which was {quote(self.encoder, 200)}. Give a copy of that one, or train again with this."
            )
        return replace(self, encoder=name)

    def is_sound(self, field: Field, matrix_width: int) -> bool:
        named = isinstance(self.encoder, str) and self.encoder.isprintable()
        marked = all(re.fullmatch("[0-9a-f]{64}", kind.fingerprint) for kind in (self, self.counted()))
        return named and marked and len(field.columns) == 1 and field.width <= limits.VECTOR_WIDTH

    def fewest_saved(self, field: Field, n_classes: int) -> int:
        return field.width * n_classes

    def describe(self, field: Field) -> str:
        return f"the encoder {quote(self.encoder, 200)} with fingerprint {self.fingerprint[:12]}"

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        return (EmbeddingFeature if tuned else TextbookEmbeddingFeature)(field, tuned, n_classes)


def encoder_files(fields: Iterable[Field]) -> list[locate.EncoderFiles]:
    """The encoders that these fields use, for `locate.adopt` in another process."""
    return [field.kind.running.files for field in fields if isinstance(field.kind, Embedding)]


def _encoder(field: Field) -> Encoder:
    assert isinstance(field.kind, Embedding)
    if (encoder := field.kind.running).width != field.width:
        raise InputError(
            "The model is damaged: its vectors are not as long as its encoder's. Train it again."
        )
    return encoder


def _encoded(field: Field, batch: Batch, threads: int = 1) -> Array:
    def encode() -> Array:
        encoder, texts = _encoder(field), batch.strings(field.column()).tolist()
        pieces = (texts[at : at + _ROWS_PER_PIECE] for at in range(0, max(len(texts), 1), _ROWS_PER_PIECE))
        return np.concatenate(each(encoder.vectors, pieces, threads))

    return batch.cached(field, encode)


def _refusal(field: Field) -> CannotExport:
    return CannotExport(
        f"the encoder of column {quote(field.column())}",
        "Train without an encoder, or on a column of its vectors, or run the model with `tallybayes serve`.",
    )


class EmbeddingFeature(VectorFeature):
    # An 8-bit encoder's vectors differ slightly between processors. The column's words do the checking.
    _is_exact = False

    def rows(self, batch: Batch) -> Array:
        return _encoded(self.field, batch)

    def linear(self, centre: Array, slopes: Array, constants: Array) -> Operations:
        raise _refusal(self.field)

    def leave_out(self, held: HeldOut) -> Parts:
        _encoded(self.field, held.batch, held.threads)
        return super().leave_out(held)

    def prepared(self, settings: FieldSettings, classes: Classes) -> EmbeddingScorer:
        return EmbeddingScorer(self, settings, classes)


class EmbeddingScorer(VectorScorer):
    def add_terms(self, batch: Batch, contrast: Array, reasons: Reasons) -> None:
        """The vector is a sum over tokens and the score is linear in it, so each word has its own term."""
        column = self.field.column()
        if not self.has_weight or np.isnan((vector := self.feature.rows(batch)[0])[0]):
            return
        text = batch.strings(column)[0] or ""
        words = _core.tokenise(text, False)
        pieces, owners = _encoder(self.field).split(text, [end for *_, end in words])
        midway, slope = self._boundary(contrast)
        # Each token is measured from its share of the point midway between the classes, so that one that
        # speaks for neither has a term near 0.
        terms = (pieces - midway / len(pieces)) @ slope
        by_word = np.bincount(owners[owners >= 0], terms[owners >= 0]).tolist()
        for (word, _, start, end), term in zip(words, by_word, strict=False):
            if term:
                reasons.credit(column, word, term, (start, end))
        whole = (vector - midway) @ slope + self.allowance @ contrast
        reasons.contributions.append(Contribution(column, "overall meaning", float(whole - sum(by_word))))


class TextbookEmbeddingFeature(TextbookVectorFeature):
    def block(self, batch: Batch) -> Array:
        return _encoded(self.field, batch)

    def prepared(self, settings: FieldSettings, classes: Classes) -> TextbookEmbeddingScorer:
        return TextbookEmbeddingScorer(self, settings, classes)


class TextbookEmbeddingScorer(TextbookVectorScorer):
    def operations(self) -> Operations:
        raise _refusal(self.field)

    def add_terms(self, batch: Batch, contrast: Array, reasons: Reasons) -> None:
        self._explain_whole(self.field.column(), "overall meaning", batch, contrast, reasons)
