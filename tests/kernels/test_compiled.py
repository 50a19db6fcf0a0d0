"""Kernels in fresh processes, with damaged caches and unusual installations."""

import compileall
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sdsel import kernels

KERNELS = """
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import add_up, load, store

@inlined
def four(table, row, column):
    return load(table, (row, column), 4)

@kernel
def total(table, row, column):
    return add_up(four(table, row, column))

@kernel
def double_row(table, row):
    store(table, (row,), 2 * load(table, (0,), 4))

@kernel
def cell(table, row, column):
    return table[row, column]
"""
START = """
import numpy as np
from sdsel.kernels.compiled import when_compiling
from sdsel.examples import cell, double_row, total
table = np.arange(24.0).reshape(4, 6)
"""
TOTAL = """
with when_compiling(lambda: print("compiled")):
    print(total(table, 1, 2))
"""


@pytest.fixture
def site(tmp_path):
    """A package of only the kernel tools and some kernels, which imports quickly."""
    package = tmp_path / "site" / "sdsel"
    (package / "kernels").mkdir(parents=True)
    for name in ("__init__.py", "compiled.py", "vectors.py"):
        shutil.copy(Path(kernels.__file__).with_name(name), package / "kernels")
    (package / "__init__.py").touch()
    (package / "examples.py").write_text(KERNELS)
    return package.parent


def run(site, code=TOTAL, **settings):
    ambient = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    done = subprocess.run(
        [sys.executable, "-c", START + code],
        env=ambient | {"PYTHONPATH": str(site)} | settings,
        cwd=site.parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.slow
def test_a_truncated_cache_file_is_compiled_and_stored_again(site):
    assert run(site) == ["compiled", "38.0"]
    for pattern, share in ("*.nbi", 0), ("*.nbi", 0.5), ("*.nbc", 0.5):
        (path,) = site.rglob(pattern)
        os.truncate(path, int(share * path.stat().st_size))
        assert run(site) == ["compiled", "38.0"]
    assert run(site) == ["38.0"]


@pytest.mark.slow
def test_a_change_beside_a_kernel_compiles_it_again(site):
    run(site)
    (site / "sdsel" / "helper.py").write_text("WIDTH = 4")
    assert run(site) == ["compiled", "38.0"]


FULL_DISK = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_leaves_a_kernel_uncached(site):
    assert run(site, FULL_DISK + TOTAL) == ["compiled", "38.0"]
    assert not list(site.rglob("*.nb[ic]"))


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_cache_that_can_be_neither_read_nor_mended(site):
    run(site)
    (index,) = site.rglob("*.nbi")
    os.truncate(index, 0)
    assert run(site, FULL_DISK + TOTAL) == ["compiled", "38.0"]
    index.unlink()
    index.mkdir()
    assert run(site) == ["compiled", "38.0"]


def test_a_zipped_package(site):
    archive = shutil.make_archive(str(site), "zip", site)
    shutil.rmtree(site)
    assert run(Path(archive)) == ["compiled", "38.0"]


def test_a_package_without_source_files(site):
    compileall.compile_dir(site, legacy=True, quiet=1)
    for path in list(site.rglob("*.py")):
        path.unlink()
    assert run(site) == ["compiled", "38.0"]


@pytest.mark.slow
def test_bounds_are_checked_on_request_whatever_the_cache_holds(site):
    calls = {
        "total(table, 3, 2)": "inside",
        "total(table, 1, 3)": "outside",
        "total(table, 1, -1)": "outside",
        "total(table, 4, 0)": "outside",
        "total(table, -1, 0)": "outside",
        "double_row(table.reshape(6, 4), 5)": "inside",
        "double_row(table.reshape(6, 4), 6)": "outside",
        "double_row(table, 1)": "outside",
        "double_row(table.reshape(8, 3), 1)": "outside",
        "cell(table, 1, 6)": "outside",
    }
    code = f"""
for call in {list(calls)}:
    try:
        eval(call)
        print("inside")
    except IndexError:
        print("outside")
"""
    run(site)
    assert run(site, code, NUMBA_BOUNDSCHECK="1") == list(calls.values())
    assert run(site, "print(total(table, 1, 3))" + TOTAL) == ["42.0", "38.0"]
