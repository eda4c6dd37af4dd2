"""Notices about labels that are probably not the classes that the user means."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection
from itertools import chain

from ..errors import listing, notify
from .labels import Label, names_in, parse

_WIDTH_FORMS = re.compile("[\uff00-\uffef]+")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_FINAL_MARKS = " .,;:!?…。、،؟।"
_QUOTED_LIST = re.compile(r"""\[['"].*['"]\]""")
_NO_LABEL = re.compile(
    r"n[/.]?a\.?|#n/a|<na>|nan|null|\\n|unsup(ervised)?|un(labell?ed|tagged|annotated)|no[ _-]?label|\?+",
    re.I,
)
# Beside words these are often real classes, as "none" is among side effects. Beside numbers they are not.
_NO_NUMBER = re.compile(r"none|nil|unknown|missing|-+|\.", re.I)


def notice(new: Collection[Label], known: Collection[Label]) -> None:
    """Look at the `new` labels of a stream beside the `known` ones."""
    new, known = set(names_in(new)).difference(names_in(known)), names_in(known)
    names = {label for label in (*new, *known) if isinstance(label, str)}
    notice_placeholders(new, known, can_skip=True)
    if fresh := names.intersection(new):
        _notice_lookalikes(fresh, names)
        _notice_lists(fresh, names)


def notice_placeholders(new: Collection[Label], known: Collection[Label], *, can_skip: bool) -> None:
    """`can_skip` says whether the call that the user made takes `skip_labels`."""
    names = (label for label in new if isinstance(label, str))
    found = {name for name in names if _NO_LABEL.fullmatch(name) or _NO_NUMBER.fullmatch(name)}
    if not found:
        return
    others = {*map(str, new), *map(str, known)} - found
    if not others or any(isinstance(parse(name), str) for name in others):
        found = set(filter(_NO_LABEL.fullmatch, found))
    if any(not re.search(r"\w", name) for name in others):  # Then "?" is one of several marks.
        found = {name for name in found if re.search(r"\w", name)}
    if found:
        first = min(found)
        option = first if first.isalnum() else f"'{first}'"
        remedy = (
            f"give --skip-label {option} (in Python, skip_labels=[{first!r}])"
            if can_skip
            else "drop them from X and y"
        )
        notify(
            f"These labels often stand for no label, but each is taken as a class: {listing(sorted(found))}. "
            f"To leave their rows out, {remedy}."
        )


def _notice_lookalikes(new: set[str], names: set[str]) -> None:
    spellings: dict[str, list[str]] = {}
    for label in sorted(names):
        spellings.setdefault(_bare(label), []).append(label)
    if groups := [group for group in spellings.values() if len(group) > 1 and new.intersection(group)]:
        case_only = all(len({label.casefold() for label in group}) == 1 for group in groups)
        how = "letter case" if case_only else "letter case, final zeros, width, spacing or final punctuation"
        notify(
            f"These labels differ only by {how}, and are kept apart: {listing(chain(*groups))}. "
            "If they are one class, spell them alike."
        )


def _bare(label: str) -> str:
    """Without what a slip of typing adds. Signs such as + and # tell C from C++ and C#, so they stay."""
    if isinstance(number := parse(label), float):
        return str(number)
    # Not all of NFKC, which would also make m² into m2.
    narrow = _WIDTH_FORMS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), label)
    words = " ".join(_INVISIBLE.sub("", narrow).casefold().split())
    return words.rstrip(_FINAL_MARKS) or words  # "." and "," are different parts of speech.


def _notice_lists(new: set[str], names: set[str]) -> None:
    """A text file cannot say that a cell is a list, so this is a suspicion and not an error."""

    def several(label: str) -> bool:
        parts = {part.strip() for part in re.split("[,;|]", label)}
        return len(parts) > 1 and (parts <= names or bool(_QUOTED_LIST.fullmatch(label)))

    if lists := sorted(filter(several, new)):
        mark = max(",;|", key="".join(lists).count)
        notify(
            f"These look like several labels in a row, but each is taken as one class: {listing(lists, 4)}. "
            f"To train a Tagger on them, give --split-labels '{mark}' (in Python, split_labels='{mark}')."
        )
