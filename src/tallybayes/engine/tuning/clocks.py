"""Finding the columns that may say when a row happened."""

from __future__ import annotations

import re

import numpy as np

from ...data.sample import Sample
from ...features.kind import Field
from ...kernels import Array
from ..inference import Features, given_kind
from ..schema import Schema
from .identifiers import are_whole, distinct_values, values_of

_FEWEST_ROWS = 100
_TIME_NAME = r"(?i:time|date|epoch|stamp|created|updated|(^|[\W_])(ts|at|when|day|year)$)|[a-z]At$"
_UNITS = "t|dt|step|batch|period|quarter|month|week|day|hour"
_UNIT_NAME = rf"(?i:(^|[\W_])({_UNITS})(_?(no|num|number))?$)|[a-z]DT$"
_RATE_NAME = r"(?i:(^|[\W_])per[\W_])|[a-z]Per[A-Z]"
_BIRTH_NAME = r"(?i)birth|born|built|(^|[\W_])dob$"  # Such a date describes the row; new rows' are no later.
# Seconds, milliseconds, microseconds or nanoseconds since 1970; digits such as 20240131; and years.
_KNOWN_RANGES = (
    *((3e8 * 1000**at, 4e9 * 1000**at) for at in range(4)),
    (19_700_101, 21_000_101),
    (1970, 2100),
)
_LONGEST_CYCLE = 60  # Hours, days of the month, weeks and minutes come round again.
# The rows are cut into eras, and each era into spells. A smooth trend changes the classes' shares among an
# era's spells by 1/64 as much as among the eras, and a single step by under a tenth.
_ERAS = _SPELLS = 8
_ROUGH = 0.25


def time_fields(schema: Schema, sample: Sample, features: Features, rows_alike: float) -> list[int]:
    """A column that was given a kind is taken as just that. `rows_alike` say as much as one row alone."""

    def is_time(field: Field) -> bool:
        name = field.column()
        if field.kind.tabular != "number" or not field.columns or name in sample.identifiers:
            return False
        named = re.search(_TIME_NAME, name)
        may_be = field.view or named or re.search(_UNIT_NAME, name) or _is_serial(field, sample)
        if not may_be or re.search(_BIRTH_NAME, name):
            return False
        times = values_of(field, sample.rows.batch)
        times, codes = times[present := ~np.isnan(times)], sample.rows.codes[present]
        if given_kind(features, name) or len(times) < max(_FEWEST_ROWS, sample.rows.rows / 2):
            return False
        in_known_range = any(low <= times.min() and times.max() <= high for low, high in _KNOWN_RANGES)
        if field.view or (named and in_known_range):
            return True
        # A count from some other start, such as a spreadsheet's days, must be told from a duration.
        if re.search(_RATE_NAME, name) or not _runs_steadily(times):
            return False
        return _has_spells(times, codes, rows_alike)

    return [at for at, field in enumerate(schema.fields) if is_time(field)]


def _is_serial(field: Field, sample: Sample) -> bool:
    """Whole numbers that hardly repeat may be those of invoices, which rise with time."""
    distinct = distinct_values(field, sample.rows.batch)
    return len(distinct) > 0.9 * sample.rows.rows and are_whole(distinct)


def _runs_steadily(times: Array) -> bool:
    """A clock's readings fill their range, while durations crowd at its low end, or on round numbers."""
    if np.unique(times, return_counts=True)[1].max() > len(times) / 10:
        return False
    first, middle, last = np.quantile(times, [0.01, 0.5, 0.99], method="nearest").tolist()
    return bool(last > _LONGEST_CYCLE and middle - first > (last - first) / 4)


def _has_spells(times: Array, codes: Array, rows_alike: float) -> bool:
    """Whether the classes come and go in short runs, as they seldom do along a measurement."""
    spells = np.searchsorted(np.sort(times), times) * _ERAS * _SPELLS // len(times)
    fine, fine_chance = _chi_square(spells, codes)
    coarse, coarse_chance = _chi_square(spells // _SPELLS, codes)
    chance = fine_chance - coarse_chance
    excess, trend = (fine - coarse) / rows_alike - chance, coarse / rows_alike - coarse_chance
    return bool(excess > max(4 * (2 * chance) ** 0.5, _ROUGH * trend))  # Four standard errors.


def _chi_square(stretches: Array, codes: Array) -> tuple[float, int]:
    """Pearson's, for stretches against classes, and the value that chance gives it on average."""
    n_classes = int(codes.max()) + 1
    cells, found = np.unique(stretches * n_classes + codes, return_counts=True)
    sizes, class_sizes = np.bincount(stretches), np.bincount(codes)
    expected = sizes[cells // n_classes] * class_sizes[cells % n_classes] / len(codes)
    freedom = (np.count_nonzero(sizes) - 1) * (np.count_nonzero(class_sizes) - 1)
    return float((found**2 / expected).sum() - len(codes)), int(freedom)
