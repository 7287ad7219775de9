"""Runs the psctl command as a child process, and shows its progress on sys.stderr."""

import contextlib
import errno
import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import termios
import tty
from collections.abc import Callable, Sequence
from typing import IO

from psctl._errors import Error, UsageError
from psctl._tree import PROGRAM

_ERASE_LINE = b"\r\x1b[K"
_WARNING = "psctl: warning: "
_STAMP_OF_ERROR = re.compile(r" \[\d{4}-\d\d-\d\dT[\d:]+Z [\w ]+\]$")


def _can_redraw() -> bool:
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    return is_notebook or (is_terminal and os.environ.get("TERM") != "dumb")


class _Display:
    """Writes lines, and a progress bar below them. A notebook knows no escape sequences, so the
    bar is erased with spaces."""

    def __init__(self) -> None:
        self._width = 0

    def show(self, lines: Sequence[str], bar: str) -> None:
        text = f"\r{'':{self._width}}\r" if self._width else ""
        text += "".join(line + "\n" for line in lines) + bar
        self._width = len(bar)
        # As with the command, training goes on even if nobody is reading its progress.
        if text and sys.stderr is not None:
            with contextlib.suppress(OSError, ValueError):
                sys.stderr.write(text)
                sys.stderr.flush()


class Process:
    """A running command. It gets SIGTERM if this object is dropped, or if Python ends in any way.

    Without `progress`, only its warnings are shown.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        progress: bool,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        stdout: IO[bytes] | int = subprocess.DEVNULL,
        draws: bool = False,
    ) -> None:
        self._progress = progress
        self._draws = draws
        self._display = _Display()
        self._unended = b""
        self._error: str | None = None
        self._last_line = ""

        # The command draws its bar only on a terminal.
        ours, theirs = os.openpty() if draws else os.pipe()
        self._log = open(ours, "rb", buffering=0)
        watched, held = os.pipe()
        self._held = open(held, "wb", buffering=0)
        with open(theirs, "wb") as stderr, open(watched, "rb") as inherited:
            if draws:
                tty.setraw(theirs)
                size = shutil.get_terminal_size()
                termios.tcsetwinsize(theirs, (size.lines, size.columns))
            # In a session of its own, it hears of a Ctrl-C only from `wait`, and so only once.
            self._child = subprocess.Popen(
                [PROGRAM, *arguments],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[watched],
                start_new_session=True,
                env=os.environ | {"TERM": "xterm"} if draws else None,
            )
            # The kernel signals the child when our end of this pipe closes. PR_SET_PDEATHSIG would
            # instead act when the calling thread ends.
            fcntl.fcntl(inherited, fcntl.F_SETOWN, self._child.pid)
            fcntl.fcntl(inherited, fcntl.F_SETSIG, signal.SIGTERM)
            fcntl.fcntl(inherited, fcntl.F_SETFL, os.O_ASYNC)

    def relay(self, until: Callable[[str], bool] = lambda line: False) -> bool:
        """Shows the log up to a line that `until` accepts. Returns False if it ends before."""
        while chunk := self._read():
            *ended, rest = (self._unended + chunk).split(b"\n")
            self._unended = rest.rpartition(_ERASE_LINE)[2]
            lines = [line.rpartition(_ERASE_LINE)[2].decode(errors="replace") for line in ended]
            bar = self._unended.partition(b"\r")[0].decode(errors="replace") if self._draws else ""
            self._display.show([line for line in lines if self._note(line)], bar)
            if any(map(until, lines)):
                return True
        self._display.show([], "")
        return False

    def wait(self) -> None:
        """Shows the log until the command ends, and raises its error. If that is interrupted, as by
        Ctrl-C, it stops the command first."""
        try:
            self.relay()
            status = self._child.wait()
        finally:
            self.stop()
        if status < 0:
            cause = f": {self._error}" if self._error else ""
            raise Error(f"psctl was ended by a signal ({signal.strsignal(-status)}){cause}")
        if status != 0:
            kind = UsageError if status == 2 else Error
            raise kind(self._error or self._last_line or f"psctl exited with {status}")

    def terminate(self) -> None:
        """Asks the command to stop. Any thread may call this."""
        self._child.terminate()

    def stop(self) -> None:
        """Lets the command save its work and end. If that is interrupted too, it kills it."""
        try:
            if self._child.poll() is None:
                self.terminate()
                self.relay()
                self._child.wait()
                if self._error is not None and self._progress:
                    self._display.show([self._error], "")
        finally:
            self._child.kill()
            self._child.wait()
            self._log.close()
            self._held.close()

    def _read(self) -> bytes:
        try:
            return self._log.read(1 << 16)
        except OSError as error:
            if error.errno == errno.EIO:  # That is how a terminal reports its end.
                return b""
            raise

    def _note(self, line: str) -> bool:
        """Keeps what an exception will need, and returns whether to show the line."""
        self._last_line = line
        if line.startswith("psctl: ") and not line.startswith(_WARNING):
            self._error = _STAMP_OF_ERROR.sub("", line.removeprefix("psctl: "))
            return False
        return self._progress or _WARNING in line


def run(
    arguments: Sequence[str], progress: bool = True, stdin: str = "", shows_output: bool = False
) -> str:
    """Runs a command to its end, and returns its standard output, which may be progress too."""
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
        given.write(stdin.encode(errors="surrogateescape"))
        given.seek(0)
        Process(arguments, progress, given, printed, draws=progress and _can_redraw()).wait()
        printed.seek(0)
        output = printed.read().decode(errors="replace")
    if progress and shows_output:
        _Display().show(output.splitlines(), "")
    return output
