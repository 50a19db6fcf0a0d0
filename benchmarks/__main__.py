"""Run benchmarks. With no table named, race the 1-NN searches against the peers."""

import argparse
import os
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.contest import Contest
from benchmarks.data import Data
from benchmarks.report import SPEED_COLUMNS, report, speed_cells
from benchmarks.timing import warm_up

#: Each module's functions, which take the data and yield a table's rows. A module is
#: imported only when it is needed, as are its peers. These tables are races.
RACES = {
    "searches": "neighbors more_neighbors linear pcacv other_searches unusual sampling",
    "models": "logistic svm forest other_trees intelex",
    "preprocessing": "mixed_tables steps_and_scorers",
    "refits": "refit shortlist",
    "regression": "regression",
    "extraction": "extraction",
    "rankers": "rankers rfecv",
    "relevance": "relevance",
}
#: The module, function and columns of each other table.
OTHERS = {
    "mix": ("mix", "mix", "COLUMNS"),
    "preprocessing_cost": ("preprocessing", "preprocessing_cost", "COST_COLUMNS"),
    "best_subset_reach": ("regression", "best_subset_reach", "REACH_COLUMNS"),
    "growth": ("limits", "growth", "GROWTH_COLUMNS"),
    "ranker_growth": ("limits", "ranker_growth", "GROWTH_COLUMNS"),
    "limits": ("limits", "limits", "COLUMNS"),
    "kernels": ("kernels", "efficiency", "COLUMNS"),
    "interfaces": ("interfaces", "interfaces", "COLUMNS"),
    "relevance_power": ("relevance", "power", "POWER_COLUMNS"),
    "false_shares": ("relevance", "false_shares", "SHARE_COLUMNS"),
    "known_regression": ("known_answers", "stepwise_regression", "COLUMNS"),
}
MODULE_OF = {name: module for module, names in RACES.items() for name in names.split()}
NAMES = [*MODULE_OF, *OTHERS, "quality", "own_model"]


def find(module, name):
    """Return something from a module of the benchmarks."""
    return getattr(import_module(f"benchmarks.{module}"), name)


def tables(name, data, cache):
    """Yield the (name, columns, rows) of each table of one benchmark."""
    if name in MODULE_OF:
        yield name, SPEED_COLUMNS, map(speed_cells, find(MODULE_OF[name], name)(data))
    elif name in OTHERS:
        module, function, columns = OTHERS[name]
        yield name, find(module, columns), find(module, function)(data)
    elif name == "own_model":
        yield from find(name, name)(data, cache)
    else:
        if "vowel" in data.names():
            columns = ["figure", "sdsel", "published"]
            yield "known_answers", columns, find("quality", "known_answers")(data)
        yield from find("quality", "quality")(data, cache)


def parse_arguments():
    """Read and check the command line."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"all, {', '.join(NAMES)}"
    )
    parser.add_argument(
        "--data",
        metavar="FOLDER",
        type=Path,
        help="real sets as NAME.csv.gz, mixed ones in tables/; else stand-ins are made",
    )
    parser.add_argument(
        "--save", metavar="FOLDER", type=Path, help="also write each table as CSV"
    )
    parser.add_argument(
        "--cache",
        metavar="FOLDER",
        type=Path,
        help="keep and reuse each method's results of quality and own_model",
    )
    parser.add_argument(
        "--longest-peer",
        metavar="SECONDS",
        type=float,
        default=Contest.longest_peer,
        help="time a sample of a peer's fits if all would take longer (%(default)s)",
    )
    arguments = parser.parse_args()
    arguments.tables = NAMES if arguments.tables == ["all"] else arguments.tables
    if unknown := set(arguments.tables) - set(NAMES):
        parser.error(f"no such table: {', '.join(unknown)}")
    for folder in (arguments.data, arguments.save, arguments.cache):
        if folder and not folder.is_dir():
            parser.error(f"no such folder: {folder}")
    return arguments


def main():
    """Print the tables that the command line names."""
    arguments = parse_arguments()
    Contest.longest_peer = arguments.longest_peer
    # The peers warn on every fit of some subsets, in their workers too.
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"
    warm_up()
    for name in arguments.tables or NAMES[:1]:
        for table in tables(name, Data(arguments.data), arguments.cache):
            report(*table, arguments.save)


if __name__ == "__main__":
    main()
