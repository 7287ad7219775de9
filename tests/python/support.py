import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psctl

SHARE = psctl.PREFIX / "share/psctl"
TEST_FILE = SHARE / "data/sample-test.csv.gz"
JOB = {
    "data": {"label": "clicked"},
    "features": [
        {"columns": ["user", "ad", "site"], "kind": "sparse"},
        {"columns": "tags", "kind": "sparse", "separator": "|"},
        {"columns": ["price", "position"], "kind": "dense"},
    ],
    "phases": [{"model": {"type": "deepfm", "hidden": [16]}}],
    "train": {"workers": 1, "mode": "sync"},
}


def command(*arguments, stdin=None):
    """Runs the psctl that pip has put on the PATH."""
    program = Path(sys.executable).with_name("psctl")
    return subprocess.check_output([program, *arguments], input=stdin, text=True)


def assert_printed(scores, model, file):
    """The scores are those of psctl predict, in every digit that it prints."""
    lines = command("predict", model, file).splitlines()
    rows = [",".join(f"{score:.9g}" for score in np.atleast_1d(row)) for row in scores]
    assert rows == (lines if scores.ndim == 1 else lines[1:])


def start_python(script, **options):
    """Like a shell's foreground job, it has a process group of its own."""
    preamble = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"sys.path.append({str(Path(__file__).parent)!r}); from support import *\n"
    )
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    arguments = [sys.executable, "-B", "-u", "-c", preamble + script]
    return subprocess.Popen(arguments, text=True, process_group=0, **options)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
