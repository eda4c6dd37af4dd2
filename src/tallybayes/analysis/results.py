"""What the results of analysis share: lists that display well, and records that can be read by key."""

from __future__ import annotations

from typing import Any, Self, SupportsIndex, TypeVar, overload

Item = TypeVar("Item")


class Results(list[Item]):
    """A list whose slices are of its own class, so that they display as it does."""

    @overload
    def __getitem__(self, at: SupportsIndex) -> Item: ...

    @overload
    def __getitem__(self, at: slice) -> Self: ...

    def __getitem__(self, at: SupportsIndex | slice) -> Item | Self:
        return type(self)(super().__getitem__(at)) if isinstance(at, slice) else super().__getitem__(at)


class Record:
    """For a flat dataclass: `record.name`, `record["name"]` and `record.to_dict()` agree."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def to_dict(self) -> dict[str, Any]:
        """The record in plain values."""
        return dict(vars(self))
