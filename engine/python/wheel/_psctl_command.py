"""The `psctl` that pip puts on the PATH. It is outside the package, so as not to import NumPy."""

import os
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "psctl", "bin", "psctl")
    os.execv(program, [program, *sys.argv[1:]])
