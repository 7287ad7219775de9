"""Progress, Ctrl-C, and what is left when Python dies."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import psctl
import pytest
from support import JOB, TEST_FILE, start_python, wait_for

ENDLESS = "psctl.train(JOB, TEST_FILE, output='run', overrides={'train.epochs': 1000000})"


def children(process):
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for each in lists for pid in each.read_text().split()]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture
def training():
    """A Python that has trained some passes, and its child."""
    with start_python(ENDLESS) as python:
        try:
            assert any("pass 3 train" in line for line in python.stderr)
            (child,) = children(python)
            yield python, child
        finally:
            python.kill()


def test_ctrl_c_saves_and_raises(training):
    python, child = training
    os.killpg(python.pid, signal.SIGINT)
    assert python.stderr.read().endswith("KeyboardInterrupt\n")
    assert has_ended(child)
    assert psctl.Run("run").evaluate(TEST_FILE)["pass"] >= 3


def test_a_second_ctrl_c_does_not_wait(training):
    python, child = training
    os.kill(child, signal.SIGSTOP)
    status = Path(f"/proc/{child}/status")
    wait_for(lambda: "T (stopped)" in status.read_text())
    os.killpg(python.pid, signal.SIGINT)
    wait_for(lambda: f"ShdPnd:\t{1 << signal.SIGTERM - 1:016x}" in status.read_text())
    os.killpg(python.pid, signal.SIGINT)
    assert python.stderr.read().endswith("KeyboardInterrupt\n")
    assert has_ended(child)


def test_a_killed_python_leaves_no_trainer(training):
    python, child = training
    python.kill()
    wait_for(lambda: has_ended(child))
    assert psctl.Run("run").evaluate(TEST_FILE)["pass"] >= 3


def test_a_killed_trainer_is_an_error(training):
    python, child = training
    os.kill(child, signal.SIGKILL)
    assert python.stderr.read().endswith("psctl.Error: psctl was ended by a signal (Killed)\n")


def test_a_server_ends_with_python(exported):
    with start_python(
        f"psctl.serve({exported!r}); print(); input()", stdin=subprocess.PIPE
    ) as python:
        python.stdout.readline()
        (child,) = children(python)
        python.communicate("\n")
    assert python.returncode == 0
    wait_for(lambda: has_ended(child))


def test_ctrl_c_interrupts_scoring(exported):
    # No Python code runs inside this stream, which has 400 million rows.
    script = f"""
import pandas, pyarrow
table = pyarrow.table(pandas.read_csv(TEST_FILE))
for copies in (100, 1000):
    table = pyarrow.concat_tables([table] * copies)
model = psctl.load({exported!r})
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 1)
try:
    model.predict(table)
except KeyboardInterrupt:
    print(len(model.predict(table[:3])))
"""
    with start_python(script) as python:
        try:
            assert python.communicate(timeout=120) == ("3\n", "")
        finally:
            python.kill()


def test_a_terminal_gets_a_bar(monkeypatch):
    monkeypatch.setenv("TERM", "vt100")
    ours, theirs = os.openpty()
    shown = b""
    with start_python("psctl.train(JOB, TEST_FILE)", stderr=theirs) as python:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    assert python.returncode == 0
    assert b"rows/s" in shown
    assert b"\rpass 1 train: auc" in shown
    assert b"\x1b" not in shown


def test_progress_goes_through_sys_stderr(capsys):
    psctl.train(JOB, TEST_FILE)
    shown = capsys.readouterr()
    assert "pass 1 train: auc" in shown.err and "trained: passes 1" in shown.err
    assert "\r" not in shown.err and shown.out == ""
    psctl.train(JOB, TEST_FILE, progress=False)
    (line,) = capsys.readouterr().err.splitlines()
    assert "warning: this run had already finished" in line
