"""Rich's tables, fed only with plain text, so that no label or column name is read as markup."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..analysis.views.plain import Figure, TextTable, printable

_LONGEST_CELL = 200


def console() -> Console:
    made = Console(markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = 120  # A file or a pipe should get the same lines wherever the command ran.
    return made


def show(*blocks: RenderableType | None) -> None:
    """Print blocks with a blank line between them."""
    out = console()
    with out.capture() as captured:
        for block in filter(None, blocks):
            out.print(block)
            out.line()
    # Rich pads lines with spaces, which wrap when a window is narrowed.
    print("\n".join(line.rstrip(" ") for line in captured.get().rstrip().split("\n")), flush=True)


def text(value: object, style: str = "") -> Text:
    whole = printable(value)
    return Text(whole if len(whole) <= _LONGEST_CELL else whole[:_LONGEST_CELL] + "...", style)


def facts(rows: Iterable[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in rows:
        grid.add_row(text(name), Text(printable(value)))
    return grid


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], words: int = 1) -> Table:
    """The first `words` columns hold words, which wrap. The others hold figures, which never do."""
    made = Table(box=None, pad_edge=False, header_style="bold")
    for at, header in enumerate(headers):
        made.add_column(
            text(header), justify="left" if at < words else "right", no_wrap=at >= words, overflow="fold"
        )
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return made


def drawn(given: TextTable, title: str = "") -> RenderableType | None:
    """A table that the library has worded, or None if it has no rows."""
    if not given.rows:
        return None
    blocks: list[RenderableType] = [text(title, "bold")] if title else []
    blocks.append(table(given.head, given.rows, given.words))
    if (rest := given.total - len(given.rows)) > 0:
        blocks.append(f"and {rest:,} more; --json lists them all")
    return Group(*blocks)


def figures(title: str, shown: Sequence[Figure]) -> RenderableType | None:
    """Each figure with its note, under a title."""
    rows = [(f"  {name}", value, Text(printable(note), "dim", justify="left")) for name, value, note in shown]
    listed = table(["", "", ""], rows)
    listed.show_header, listed.columns[2].no_wrap = False, False
    return Group(text(title, "bold"), listed) if rows else None
