"""tallybayes explain"""

from typing import Any

import click
from rich.console import RenderableType
from rich.text import Text

from ..analysis import explain as explaining
from ..analysis.decide import class_index
from ..analysis.explain import Explanation
from ..analysis.highlight import segments
from ..analysis.views.plain import percent, printable, short, signed, some, terms
from ..model import engine_of
from . import options
from .paths import open_data, open_model, rows_at, text_batch
from .tables import console, facts, show, table
from .terminal import say_json

# Blue and orange stay apart for colour-blind readers, and these two show on dark and light backgrounds.
_FOR, _AGAINST = "dodger_blue1", "dark_orange3"
_MOST_CHARACTERS, _BAR = 3000, 16


@click.command(epilog=options.ABOUT_DATA)
@options.model
@options.optional_data
@click.option("--text", metavar="TEXT", help="The text to explain.")
@options.whole_number("--row", 1, "The row of DATA; the header is not counted.", default=1)
@options.whole_number("--top", 0, "How many terms to list.", default=12)
@click.option("--label", metavar="NAME", help="The class or tag to explain. Default: the likeliest.")
@options.keep
@options.prior
@options.as_json
@options.unlabelled_rows
@options.encoder
def explain(
    path: str,
    data: tuple[str, ...],
    text: str | None,
    row: int,
    top: int,
    label: str | None,
    keep: tuple[str, ...],
    prior: tuple[str, ...],
    as_json: bool,
    request: dict[str, Any],
    encoder: str | None,
) -> None:
    """Show why a text or a row gets its answer."""
    if bool(data) == (text is not None):
        raise click.BadParameter("give one or the other.", param_hint="DATA or --text")
    model = open_model(path, None, prior, encoder)
    with engine_of(model).answering() as predictor:
        if data:
            with open_data("Reading", model, data, labelled=False, keep=keep, **request) as stream:
                ((_, batch, kept),) = rows_at(stream, [row - 1])
        else:
            batch, kept = text_batch(predictor, [text or ""], keep)[0], {}
        (explanation,) = explaining.explain(
            predictor, batch, None if label is None else class_index(predictor, label)
        )
    if as_json:
        say_json(explanation.to_dict() | ({"kept": kept} if kept else {}))
        return
    about = [("Row", f"{row:,} ({batch.place(0)})")] if data else []
    about += [(name, short(cell, 200)) for name, cell in kept.items()]
    several = len(explanation.texts) > 1
    show(
        facts([*about, *_verdict(explanation, label is None)]),
        *(_highlighted(explanation, column, several) for column in explanation.texts),
        _terms(explanation, top) if explanation.has_terms else None,
        facts([("Ignored", some(explanation.ignored, 20))]) if explanation.ignored else None,
    )


def _verdict(explanation: Explanation, is_likeliest: bool) -> list[tuple[str, str]]:
    name = "Tag" if explanation.is_tag else "Answer" if is_likeliest else "Class"
    lines = [(name, f"{explanation.label} ({percent(explanation.confidence)})")]
    if explanation.against is not None and explanation.margin < 0:
        lines.append(("Answer", f"{explanation.against} (log-odds {-explanation.margin:.2f} ahead)"))
    elif explanation.against is not None:
        lines.append(("Runner-up", f"{explanation.against} (log-odds {explanation.margin:.2f} behind)"))
    return lines


def _highlighted(explanation: Explanation, column: str, named: bool) -> Text:
    """The text, with its telling words coloured, or else followed by their evidence in brackets."""
    out, pieces = console(), segments(explanation, column)
    coloured = out.color_system is not None and not out.no_color
    strongest = max((abs(weight) for _, weight in pieces), default=0)
    shown, room = Text(), _MOST_CHARACTERS
    if named and pieces:
        shown.append(f"{printable(column)}: ", "bold")
    for piece, weight in pieces:
        words = "\n".join(map(printable, piece[:room].replace("\r\n", "\n").replace("\t", " ").split("\n")))
        if abs(weight) <= strongest / 8 or piece.isspace():
            shown.append(words)
        elif coloured:
            style = _FOR if weight > 0 else f"{_AGAINST} underline"
            shown.append(words, f"{style} bold" if abs(weight) > strongest / 2 else style)
        else:
            shown.append(f"{words}[{weight:+.1f}]")
        if (room := room - len(piece)) < 0:
            shown.append(f"... (the first {_MOST_CHARACTERS:,} characters)", "dim")
            break
    return shown


def _terms(explanation: Explanation, top: int) -> RenderableType:
    named = terms(explanation, top)
    largest = max(abs(weight) for _, weight in named) or 1
    rows: list[tuple[object, ...]] = []
    for name, weight in named:
        sign, colour = ("+", _FOR) if weight > 0 else ("-", _AGAINST)
        bar = sign * round(_BAR * abs(weight) / largest)
        rows.append((name, signed(weight), Text(bar, colour, justify="left")))
    subject = "tag" if explanation.is_tag else "class" if explanation.margin < 0 else "answer"
    rows.append((Text("Total", "bold"), Text(signed(explanation.margin), "bold")))
    return table([f"Evidence for the {subject}", "Log-odds", ""], rows)
