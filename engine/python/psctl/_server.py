"""Runs a prediction server beside a Python program."""

import socket
import threading
from typing import Self

from psctl._arguments import PathOrUrl, absolute, flags
from psctl._errors import Error
from psctl._process import Process


class Server:
    """A running `psctl serve --model`. It answers at `url` until `close`, or until Python ends."""

    __module__ = "psctl"

    def __init__(self, arguments: list[str], progress: bool) -> None:
        self.url = ""
        self._failure: Error | None = None
        self._process = Process(arguments, progress)
        try:
            listens = self._process.relay(until=self._find_url)
        except BaseException:
            self._process.stop()
            raise
        if not listens:
            self._process.wait()
            raise Error("the server was stopped before it listened")
        self._watcher = threading.Thread(target=self._watch, name="psctl.serve", daemon=True)
        self._watcher.start()

    def close(self) -> None:
        """Finishes the requests under way, and stops. Raises the error if the server has failed."""
        self._process.terminate()
        self._watcher.join()
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<psctl.Server {self.url}>"

    def _find_url(self, line: str) -> bool:
        self.url = line.partition(" serving: listening on ")[2]
        return self.url != ""

    def _watch(self) -> None:
        try:
            self._process.wait()
        except Error as error:
            self._failure = error


def _free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def serve(
    model: PathOrUrl, *, listen: str | None = None, progress: bool = True, **options: object
) -> Server:
    """Starts a prediction server, by default at a free port on loopback, and waits for it.

    `options` are those of `psctl serve --model`.
    """
    given = {"model": absolute(model), "listen": listen or _free_address(), **options}
    return Server(["serve", *flags(given)], progress)
