"""The pieces of a notebook view. All text that passes through them is escaped."""

import math
from collections.abc import Collection, Iterable, Sequence
from html import escape

from sdsel.core.types import Array

#: Rows or names beyond this many are only counted, to keep a notebook small.
MOST_SHOWN = 1000
# Colours are see-through, to suit light and dark themes.
_STYLE = """<style>
.sdsel {font-family: sans-serif; font-size: 13px; max-width: 60em; margin-bottom: 1em}
.sdsel p {margin: .5em 0; line-height: 1.7}
.sdsel code {white-space: pre-wrap; overflow-wrap: anywhere; color: inherit;
  background: #8882; padding: 1px 4px; border-radius: 3px}
.sdsel .names {max-height: 10em; overflow: auto}
.sdsel .rows {max-height: 28em; overflow: auto; width: fit-content; max-width: 100%}
.sdsel table {border-collapse: collapse; margin: 0; table-layout: auto}
.sdsel th, .sdsel td {padding: 3px 9px; text-align: right; white-space: nowrap;
  font-variant-numeric: tabular-nums}
.sdsel th {border-bottom: 1px solid #888}
.sdsel td.text, .sdsel th.text {text-align: left; max-width: 30em}
.sdsel tr.marked {font-weight: bold; background: #3b82f622}
.sdsel .bar {display: inline-block; height: .8em; background: #3b82f6}
.sdsel .bar.negative {background: #ef4444}
.sdsel .note {opacity: .75; line-height: 1.4}
</style>"""

#: A heading, a cell of HTML for each row, and whether those are aligned as text.
Column = tuple[str, list[str], bool]


def view(title: str, *parts: str) -> str:
    """Put some pieces under a title."""
    # The other two classes keep MathJax from reading "$x$" as mathematics.
    return (
        f'<div class="sdsel tex2jax_ignore mathjax_ignore">{_STYLE}'
        f"<p><b>{escape(title)}</b></p>{''.join(parts)}</div>"
    )


def paragraph(text: str, *, note: bool = False) -> str:
    """Show some sentences, faintly if they are a `note`."""
    return f'<p class="{"note" * note}">{escape(text)}</p>'


def name_list(label: str, names: Sequence[object] | Array) -> str:
    """Show some features' names after a label."""
    shown = " ".join(map(_name, names[:MOST_SHOWN]))
    return f'<p class="names">{escape(label)} {shown}{_count_rest(len(names))}</p>'


def table(columns: Sequence[Column], marked: Collection[int] = ()) -> str:
    """Show columns of equal length, and highlight the `marked` rows."""
    kinds = [' class="text"' * is_text for _, _, is_text in columns]

    def row(tag: str, cells: Iterable[str]) -> str:
        pairs = zip(kinds, cells, strict=True)
        return "".join(f"<{tag}{kind}>{cell}</{tag}>" for kind, cell in pairs)

    head = row("th", (escape(heading) for heading, _, _ in columns))
    rows = zip(*(cells[:MOST_SHOWN] for _, cells, _ in columns), strict=True)
    body = "".join(
        f'<tr class="{"marked" * (i in marked)}">{row("td", cells)}</tr>'
        for i, cells in enumerate(rows)
    )
    return (
        f'<div class="rows"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody>'
        f"</table>{_count_rest(len(columns[0][1]))}</div>"
    )


def texts(heading: str, cells: Iterable[object]) -> Column:
    """Make a column of our own words."""
    return heading, [escape(str(cell)) for cell in cells], True


def names(heading: str, cells: Iterable[object]) -> Column:
    """Make a column of features' names. None is an empty cell."""
    return heading, ["" if cell is None else _name(cell) for cell in cells], True


def numbers(heading: str, values: Iterable[float], form: str) -> Column:
    """Make a column of numbers in some format. NaN is an empty cell."""
    return heading, ["" if math.isnan(v) else format(v, form) for v in values], False


def bars(values: Sequence[float] | Array, full: float = 0) -> Column:
    """Make a column of bars. The longest stands for `full`, or the largest value."""
    sizes = [abs(value) if math.isfinite(value) else 0 for value in values]
    full = full or max(sizes, default=0) or 1
    cells = [
        f'<span class="bar{" negative" * bool(value < 0)}" '
        f'style="width: {100 * size / full:.0f}px"></span>'
        for value, size in zip(values, sizes, strict=True)
    ]
    return "", cells, True


def _name(name: object) -> str:
    return f"<code>{escape(str(name))}</code>"


def _count_rest(count: int) -> str:
    return f" and {count - MOST_SHOWN:,} more" if count > MOST_SHOWN else ""
