"""Writing results as tables, which the manual includes."""

import csv
from pathlib import Path

SPEED_COLUMNS = ["work", "fastest peer", "peer", "sdsel", "ratio", "target", "notes"]


def duration(seconds):
    """Format a time with three digits."""
    units = ("s", 1), ("ms", 1e-3), ("µs", 1e-6)
    unit, size = next((pair for pair in units if seconds >= pair[1]), units[-1])
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def speed_cells(row):
    """Turn a `Row` into text."""
    target = "" if row.target is None else f"{row.target:g}x"
    missed = " (missed)" * (row.ratio < (row.target or 0))
    ratio = f"{row.ratio:.{2 if row.ratio < 10 else 0}f}x"
    times = duration(row.peer_seconds), duration(row.seconds)
    return [row.work, row.peer, *times, ratio, target + missed, row.note]


def report(name, columns, rows, folder):
    """Print each row as it comes, and save the table as CSV if given a folder."""
    print(f"\n{name}\n" + " | ".join(columns))
    table = [columns]
    for cells in rows:
        print(" | ".join(cells), flush=True)
        table.append(cells)
    if folder:
        with (Path(folder) / f"{name}.csv").open(
            "w", encoding="utf-8", newline=""
        ) as file:
            csv.writer(file, lineterminator="\n").writerows(table)
