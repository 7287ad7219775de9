"""Checks formatting and lint. Run it through `./setup.sh lint`, which builds first.

clang-tidy is slow, so a file is skipped if it has passed before with the same command, the same
settings and the same text in every header that it includes.
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "psctl-tidy"
FOLDERS = ("cli", "engine", "plugins", "tests")
CODE = (".c", ".cc", ".cu", ".h", ".hpp")
# The compile commands are GCC's, so they lack the flag that checks engine/base/mutex.h's marks.
CLANG_FLAGS = ("-Wno-unknown-warning-option", "-Wthread-safety")


@functools.cache
def sources(*suffixes: str) -> list[Path]:
    found = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*"))
    return sorted(path for path in found if path.suffix in suffixes)


def succeeds(*command: str | Path) -> bool:
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def tidy(build: Path, entry: dict[str, str], version: bytes) -> bool:
    target = entry["command"].split(" -o ")[1].split()[0]
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps", target], text=True)
    inputs = [build / line.strip() for line in listing.splitlines() if line.startswith(" ")]
    key = hashlib.sha256(version + entry["command"].replace(str(ROOT), "").encode())
    key.update(" ".join(CLANG_FLAGS).encode())
    for path in [ROOT / ".clang-tidy", Path(entry["file"]), *inputs]:
        key.update(digest(path))
    stamp = PASSED / key.hexdigest()
    if inputs and stamp.exists():
        return True
    if not succeeds(
        "clang-tidy",
        "-p",
        build,
        "--quiet",
        *(f"--extra-arg={flag}" for flag in CLANG_FLAGS),
        f"--config-file={ROOT}/.clang-tidy",
        entry["file"],
    ):
        return False
    stamp.touch()
    return True


def own_sources(unit: Path) -> frozenset[Path]:
    """A unit of a unity build includes several files. Generated ones are left out."""
    paths = [unit]
    if unit.parent.name == "Unity":
        paths = [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]
    return frozenset(paths).intersection(sources(".c", ".cc"))


def tidy_all(build: Path) -> bool:
    PASSED.mkdir(parents=True, exist_ok=True)
    # A file that is compiled in several ways is checked in one.
    entries = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if own := own_sources(Path(entry["file"])):
            entries[own] = entry
    unbuilt = set(sources(".c", ".cc")).difference(*entries)
    for path in sorted(unbuilt):
        print(f"{path.relative_to(ROOT)} is not built here, so clang-tidy skips it")
    version = subprocess.check_output(["clang-tidy", "--version"])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [pool.submit(tidy, build, entry, version) for entry in entries.values()]
    return all(job.result() for job in jobs)


def includes_follow_layers() -> bool:
    """An engine folder includes only earlier layers, and plugins only their own files."""
    listed = re.search(r"set\(layers (.*?)\)", (ROOT / "engine/CMakeLists.txt").read_text(), re.S)
    assert listed is not None
    layers = re.findall(r'"(.*?)"', listed[1])
    layer_of = {folder: number for number, layer in enumerate(layers) for folder in layer.split()}
    good = True
    for path in sources(*CODE):
        top, own = path.relative_to(ROOT).parts[:2]
        for used_top, used in re.findall(r'#include "(cli|engine|tests)/(\w+)', path.read_text()):
            if top == "engine":
                allowed = used_top == top and (used == own or layer_of[used] < layer_of[own])
            else:
                allowed = top == "tests" or (top == "cli" and used_top != "tests")
            if not allowed:
                print(f"{path.relative_to(ROOT)} may not include {used_top}/{used}")
                good = False
    return good


def locks_are_annotated() -> bool:
    """Clang cannot check the standard library's locks, so the product uses those of mutex.h."""
    good = True
    for path in sources(*CODE):
        name = path.relative_to(ROOT)
        if name.parts[0] not in ("cli", "engine") or name == Path("engine/base/mutex.h"):
            continue
        if found := re.search(r"std::\w*mutex\b", path.read_text()):
            print(f"{name} uses {found[0]}; use engine/base/mutex.h")
            good = False
    return good


def main() -> int:
    build = ROOT / sys.argv[1]
    tools = Path(sys.executable).parent
    python = sources(".py")
    tests = (ROOT / "tests/python", ROOT / "tests/s3")
    annotated = [path for path in python if path.parent not in tests]
    checks = {
        "layers": includes_follow_layers(),
        "locks": locks_are_annotated(),
        "clang-format": succeeds(
            "clang-format", "--dry-run", "--Werror", *sources(*CODE, ".proto")
        ),
        "ruff": succeeds(tools / "ruff", "check", *python),
        "ruff format": succeeds(tools / "ruff", "format", "--diff", *python),
        "mypy": succeeds(tools / "mypy", "--strict", "--ignore-missing-imports", *annotated),
        "clang-tidy": tidy_all(build),
    }
    for name, passed in checks.items():
        print(f"{name}: {'ok' if passed else 'FAILED'}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
