"""Finds the installed tree that this package came with."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

# A wheel has the tree inside the package. Any other tree has the package in
# lib/python3/dist-packages.
PREFIX = _PACKAGE if (_PACKAGE / "lib").is_dir() else _PACKAGE.parents[3]

# A build tree has no bin.
PROGRAM = PREFIX / "bin/psctl" if (PREFIX / "bin").is_dir() else PREFIX / "psctl"


def read_version() -> str:
    return (PREFIX / "lib/pkgconfig/psctl.pc").read_text().partition("Version:")[2].split()[0]
