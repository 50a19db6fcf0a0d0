"""Writing results as tables, which the manual includes."""

import csv
import time
from pathlib import Path

SPEED_COLUMNS = ["work", "fastest peer", "peer", "sdsel", "ratio", "target", "notes"]


def duration(seconds):
    """Format a time with three digits."""
    units = ("s", 1), ("ms", 1e-3), ("µs", 1e-6)
    unit, size = next((pair for pair in units if seconds >= pair[1]), units[-1])
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def times(ratio):
    """Format a ratio."""
    return f"{ratio:.{2 if ratio < 10 else 0}f}x"


def against(target, ratio):
    """Format a target, and say if a ratio misses it."""
    return "" if target is None else f"{target:g}x" + " (missed)" * int(ratio < target)


def speed_cells(row):
    """Turn a `Row` into text."""
    figures = duration(row.peer_seconds), duration(row.seconds), times(row.ratio)
    return [row.work, row.peer, *figures, against(row.target, row.ratio), row.note]


def skip(what, reason):
    """Say that some rows are left out."""
    print(f"skipped {what}: {reason}", flush=True)


def report(name, columns, rows, folder):
    """Print each row as it comes, and save the table as CSV if given a folder.

    The file is for users, so it leaves out the column of targets.
    """
    print(f"\n{name}\n" + " | ".join(columns))
    table, start = [columns], time.perf_counter()
    for cells in rows:
        print(" | ".join(cells), flush=True)
        table.append(cells)
    print(f"({duration(time.perf_counter() - start)})")
    if folder and len(table) > 1:
        saved = [i for i, column in enumerate(columns) if column != "target"]
        path = Path(folder) / f"{name}.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerows([cells[i] for i in saved] for cells in table)
