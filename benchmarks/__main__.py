"""Run benchmarks. With no table named, race the 1-NN searches against the peers."""

import argparse
import os
import warnings
from pathlib import Path

from benchmarks import extraction, interfaces, kernels, limits, quality, searches
from benchmarks.data import Data
from benchmarks.report import SPEED_COLUMNS, report, speed_cells
from benchmarks.timing import warm_up

RACES = {
    race.__name__: race
    for race in (
        searches.neighbors,
        searches.more_neighbors,
        searches.linear,
        searches.pcacv,
        searches.other_searches,
        searches.refit,
        searches.unusual,
        extraction.extraction,
    )
}
OTHERS = ["limits", "kernels", "interfaces", "quality"]


def tables(name, data):
    """Yield the (name, columns, rows) of each table of one benchmark."""
    if name in RACES:
        yield name, SPEED_COLUMNS, (speed_cells(race()) for race in RACES[name](data))
    elif name == "limits":
        yield name, limits.COLUMNS, limits.limits()
    elif name == "kernels":
        yield name, kernels.COLUMNS, kernels.efficiency(data)
    elif name == "interfaces":
        yield name, interfaces.COLUMNS, interfaces.interfaces()
    else:
        if "vowel" in data.names():
            yield (
                "known_answers",
                ["figure", "sdsel", "published"],
                quality.known_answers(data),
            )
        yield from quality.quality(data)


def main():
    """Read the command line, and print the tables."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    names = [*RACES, *OTHERS]
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"all, {', '.join(names)}"
    )
    parser.add_argument(
        "--data",
        metavar="FOLDER",
        type=Path,
        help="real sets as NAME.csv.gz; else stand-ins are generated",
    )
    parser.add_argument(
        "--save", metavar="FOLDER", type=Path, help="also write each table as CSV"
    )
    arguments = parser.parse_args()
    chosen = names if arguments.tables == ["all"] else arguments.tables or names[:1]
    if unknown := set(chosen) - set(names):
        parser.error(f"no such table: {', '.join(unknown)}")
    for folder in (arguments.data, arguments.save):
        if folder and not folder.is_dir():
            parser.error(f"no such folder: {folder}")

    # The peers warn on every fit of some subsets, in their workers too.
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"
    warm_up()
    for name in chosen:
        for table in tables(name, Data(arguments.data)):
            report(*table, arguments.save)


if __name__ == "__main__":
    main()
