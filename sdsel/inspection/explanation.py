"""The result of :func:`sdsel.explain`, and its report."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdsel.core import html
from sdsel.core.messages import number_format
from sdsel.core.migrations import Versioned
from sdsel.core.parameters import require_count
from sdsel.core.types import Array
from sdsel.inspection.plotting import AS_TEXT, pyplot, shorten

#: A gain is clear if it is over this many standard errors.
CLEAR = 2
#: The most dropped features in the text, and the few with no remark that it shows.
_MOST_DROPPED, _FEW = 30, 5
_HEADINGS = {
    True: ("kept", "loss without it", "stand-in"),
    False: ("dropped", "gain with it", "could replace"),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Versioned):
    """Why each feature is in or out. Print it, or show it in a notebook, for a report.

    Attributes
    ----------
    table : dict
        Columns of equal length, for ``pd.DataFrame``. The kept features come first.

        - ``feature`` and ``kept``. A feature group is one row.
        - ``gain`` and ``gain_error``: the score that is lost without a kept feature, or
          gained by adding a dropped one, and the standard error of that.
        - ``stand_in`` and ``swap_loss``: the dropped feature that best replaces a kept
          one, or the kept feature that a dropped one best replaces, and the score that
          this swap loses. None and NaN if there is none.
        - ``note``: "fixed", "constant", "copy of ...", "row number", "fails" (with
          it), "fails without it" or "".
    score : float
        The score of the kept features, to which the gains refer.
    measure : str
        What that score is, such as "r2 of Ridge".
    rows : str
        Where it was measured, such as "5 splits of 442 rows".

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import ForwardSelector, explain
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> selector = ForwardSelector(n_features_to_select=2, random_state=0).fit(X, y)
    >>> explain(selector, X, y, random_state=0).table["feature"][:2]
    ['flavanoids', 'color_intensity']
    """

    table: dict[str, Any]
    score: float
    measure: str
    rows: str

    def plot(self, ax: Any = None, *, max_features: int = 20) -> Any:
        """Draw each feature's gain, and what its swap with a stand-in loses.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        max_features : int, default=20
            The most kept features to show, and the most dropped ones.

        Returns
        -------
        matplotlib Axes
            The axes drawn on.
        """
        require_count(max_features, "max_features")
        kept, dropped = (self._notable(each)[:max_features] for each in (True, False))
        shown, table = np.append(kept, dropped), self.table
        if ax is None:
            size = 8, 1.9 + 0.26 * len(shown)
            _, ax = pyplot().subplots(figsize=size, layout="constrained")
        places = np.arange(len(shown)) + 0.5 * ~table["kept"][shown]
        for side, colour in ((True, "C0"), (False, "0.65")):
            if len(rows := shown[on := table["kept"][shown] == side]):
                gain, error = table["gain"][rows], table["gain_error"][rows]
                label = ": ".join(_HEADINGS[side][:2])
                ax.barh(places[on], gain, 0.7, xerr=error, color=colour, label=label)
        if np.isfinite(losses := table["swap_loss"][kept]).any():
            label = "loss with its stand-in"
            ax.plot(losses, places[: len(kept)], "D", color="C1", label=label)
        short = dict(zip(table["feature"], shorten(table["feature"]), strict=True))
        ax.set_yticks(places, [short[table["feature"][i]] for i in shown], **AS_TEXT)
        remarks = [self._remark(i, short) for i in shown]
        right = ax.secondary_yaxis("right")
        right.set_yticks(places, remarks, fontsize="small", **AS_TEXT)
        right.tick_params(length=0)
        ax.locator_params("x", nbins=5)
        ax.axvline(0, color="0.3", linewidth=0.8)
        ax.set_ylim(places[-1] + 0.7, places[0] - 0.7)
        ax.set_xlabel(f"change in {self.measure}, ± standard error", **AS_TEXT)
        n_hidden = len(table["kept"]) - len(shown)
        hidden = f" ({n_hidden:,} not shown)" * bool(n_hidden)
        ax.set_title(
            f"{self._count()}{hidden}\nscored on {self.rows}", fontsize="medium"
        )
        ax.legend(loc="best", fontsize="small")
        return ax

    def __repr__(self) -> str:
        parts = [textwrap.fill(self._title(), 80)]
        for kept in (True, False):
            if len(self._side(kept)):
                parts.append("\n".join(self._lines(kept)))
        return "\n\n".join([*parts, textwrap.fill(self._caveats("with a *"), 80)])

    def _repr_html_(self) -> str:
        tables = [self._html_table(kept) for kept in (True, False)]
        caveats = html.paragraph(self._caveats("in bold"), note=True)
        return html.view(self._title(), "<p></p>".join(filter(None, tables)), caveats)

    def _html_table(self, kept: bool) -> str:
        if not len(rows := self._side(kept)):
            return ""
        (side, gain, stand_in), form = _HEADINGS[kept], self._format()
        cells = {key: [self.table[key][i] for i in rows] for key in self.table}
        longest = np.nanmax(abs(self.table["gain"]), initial=0)
        columns = [
            html.names(side, cells["feature"]),
            html.numbers(gain, cells["gain"], form),
            html.numbers("standard error", cells["gain_error"], form),
            html.bars(cells["gain"], longest),
            html.names(stand_in, cells["stand_in"]),
            html.numbers("swap loses", cells["swap_loss"], form),
            html.texts("note", cells["note"]),
        ]
        clear = np.flatnonzero(self._is_clear()[rows]).tolist()
        return html.table([each for each in columns if any(each[1])], marked=clear)

    def _lines(self, kept: bool) -> list[str]:
        """Lay out one side of the table, without the columns that it leaves empty."""
        table, form = self.table, self._format()
        shown = self._notable(kept)[: html.MOST_SHOWN if kept else _MOST_DROPPED]
        gains, errors, losses = (
            ["" if np.isnan(value) else format(value, form) for value in table[key]]
            for key in ("gain", "gain_error", "swap_loss")
        )
        marks = np.where(self._is_clear(), "*", " ")
        gains = [
            gain and f"{gain} +/- {error or '?'} {mark}"
            for gain, error, mark in zip(gains, errors, marks, strict=True)
        ]
        columns = []
        for heading, cells, align in zip(
            (*_HEADINGS[kept], "swap loses", "note"),
            (table["feature"], gains, table["stand_in"], losses, table["note"]),
            "<><><",
            strict=True,
        ):
            if any(texts := [_on_one_line(cells[i] or "") for i in shown]):
                width = max(map(len, [heading, *texts]))
                columns.append([f"{t:{align}{width}}" for t in [heading, *texts]])
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        if len(rest := self._side(kept)[len(shown) :]):
            most = np.fmax.reduce(table["gain"][rest])
            lines.append(f"and {len(rest):,} more, at {most:{form}} or less")
        return lines

    def _remark(self, row: int, short: dict[str, str]) -> str:
        note, other = self.table["note"][row], self.table["stand_in"][row]
        words = _HEADINGS[bool(self.table["kept"][row])][2]
        named = [] if other is None else [f"{words}: {short[other]}"]
        return "; ".join(shorten([note]) * bool(note) + named)

    def _side(self, kept: bool) -> Array:
        return np.flatnonzero(self.table["kept"] == kept)

    def _notable(self, kept: bool) -> Array:
        """Return the rows of one side, less most of the dropped ones that are dull."""
        rows, table = self._side(kept), self.table
        paired, noted = np.isfinite(table["swap_loss"]), np.array(table["note"]) != ""
        n_notable = np.count_nonzero((self._is_clear() | paired | noted)[rows])
        shows_all = kept or len(rows) <= n_notable + 2 * _FEW
        return rows if shows_all else rows[: n_notable + _FEW]

    def _is_clear(self) -> Array:
        return np.asarray(self.table["gain"] > CLEAR * self.table["gain_error"])

    def _format(self) -> str:
        form = number_format(gains := self.table["gain"])
        finer = form == ".3f" and not (abs(gains) > 0.1).any()
        return "z,.4f" if finer else f"z,{form}"

    def _count(self) -> str:
        return f"{len(self._side(True)):,} of {len(self.table['kept']):,} features kept"

    def _title(self) -> str:
        score = format(self.score, f",{number_format(self.score)}")
        return f"{self._count()}: {self.measure} is {score} on {self.rows}."

    def _caveats(self, marked: str) -> str:
        return (
            f"A figure {marked} is over {CLEAR} standard errors above zero; among many "
            "features, chance alone gives a few. A stand-in resembles a kept feature, "
            "and makes up most of its loss. If these rows also made the choice, they "
            "flatter the score and the kept features."
        )


def _on_one_line(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
