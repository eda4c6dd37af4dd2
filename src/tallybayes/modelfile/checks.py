"""Checks on the values in a header. Each raises ValueError, which the reader reports as damage."""

from typing import Any


def ensure(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"unsound {what}")


def number(value: Any, least: float = 0, most: float = 1e100) -> float:
    ensure(isinstance(value, int | float) and least <= value <= most, "number")
    return float(value)


def checked_strings(values: Any) -> tuple[str, ...]:
    ensure(not isinstance(values, str) and all(isinstance(value, str) for value in values), "list of strings")
    return tuple(values)
