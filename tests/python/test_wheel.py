"""What the wheel holds besides the package, and the manual's examples."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psctl
import pytest
from support import SHARE, TEST_FILE, command, start_python

PAGE = (psctl.PREFIX / "share/doc/psctl/man/psctl-python.7.md").read_text()
EXAMPLES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.S))

# The libraries that the manylinux policy expects of every system.
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so")


def shell(script):
    return subprocess.check_output(["bash", "-ec", script], text=True)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_manual(name):
    for folder in ("configs", "data"):
        shutil.copytree(SHARE / folder, folder)
    assert subprocess.check_output([sys.executable, "-c", EXAMPLES[name]])


def test_the_first_example_has_ten_lines():
    assert len(EXAMPLES["quick.py"].splitlines()) <= 10


def test_it_is_installed_with_its_types_and_licences():
    assert psctl.PREFIX.is_relative_to(sys.prefix)
    assert command("--version") == f"psctl {psctl.__version__}\n"
    assert importlib.metadata.version("psctl") == psctl.__version__
    files = "\n".join(map(str, importlib.metadata.files("psctl")))
    for name in ("psctl/py.typed", "psctl_client/py.typed", "licenses/libdnnl", "licenses/LGPL"):
        assert name in files


def test_it_needs_only_what_every_system_has():
    programs = [psctl.PREFIX / "bin/psctl", *psctl.PREFIX.glob("lib/**/*.so")]
    for program in programs:
        if program.name in ("mpi.so", "cuda.so"):
            continue
        listing = subprocess.check_output(["ldd", program], text=True)
        for name, path in re.findall(r"(\S+) => (\S+)", listing):
            assert path.startswith(sys.prefix) or SYSTEM.match(name), (program, name)


def test_scoring_loads_no_arrow_and_exports_only_its_functions(exported):
    script = f"""
import polars
psctl.load({exported!r}).predict(polars.read_csv(TEST_FILE))
print(open("/proc/self/maps").read())
"""
    maps, errors = start_python(script).communicate()
    assert "modules/python.so" in maps, errors
    assert "libarrow" not in maps
    symbols = shell(f"nm -D --defined-only -j '{psctl.PREFIX}/lib/psctl/modules/python.so'").split()
    assert symbols and all(name.startswith("PsctlPython") for name in symbols)


def test_scoring_leaves_the_threads_of_a_shared_openmp(exported):
    script = f"""
import ctypes, pandas
openmp = ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
openmp.omp_set_num_threads(5)
psctl.load({exported!r}).predict(pandas.read_csv(TEST_FILE))
print(openmp.omp_get_max_threads())
"""
    assert start_python(script).communicate() == ("5\n", "")


def test_a_plugin_builds_trains_and_loads(sample):
    shell(f"""
        psctl plugin new accessor mine --language c
        cmake -S mine -B mine/build && cmake --build mine/build
        export PKG_CONFIG_PATH='{psctl.PREFIX}/lib/pkgconfig'
        cc -shared -fPIC $(pkg-config --cflags psctl) mine/mine.c -o plain.so -lm
        psctl plugin list ./plain.so""")
    assert f"={psctl.PREFIX}/lib/cmake/psctl\n" in Path("mine/build/CMakeCache.txt").read_text()
    run = psctl.train("mine/job.toml", sample)
    assert run.evaluate(TEST_FILE)["auc"] > 0.7
    assert psctl.load(run).predict(sample).std() > 0.05


def test_the_client_uses_the_library_of_the_wheel():
    import psctl_client

    assert psctl_client.key("user", "u42") == 5806732793567583268
    assert f"{psctl.PREFIX}/lib/libpsctl_client.so.1" in Path("/proc/self/maps").read_text()


def test_ranks_use_the_mpi_of_the_machine(monkeypatch):
    assert not list(psctl.PREFIX.parent.glob("psctl.libs/libmpi*"))
    monkeypatch.setenv("OMPI_MCA_btl", "self,vader")
    as_root = "--allow-run-as-root" if os.getuid() == 0 else ""
    printed = shell(
        f"mpirun {as_root} --oversubscribe -n 2 psctl train '{SHARE}/configs/two-phase.toml' "
        "--set train.mode=collective --set train.workers=1 --set train.max_passes=1"
    )
    assert "trained: passes 1" in printed
