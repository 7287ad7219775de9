"""Starts a prediction server for a benchmark, and sends it requests."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def output_of(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result.stdout


class Client:
    """It does less than http.client, whose own time would hide the server's."""

    def __init__(self, port: int) -> None:
        self.stream = socket.create_connection(("127.0.0.1", port)).makefile("rwb")

    def ask(self, route: str, body: bytes = b"", headers: str = "") -> bytes:
        start = f"{route} HTTP/1.1\r\nHost: bench\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
        self.stream.write(start.encode() + body)
        self.stream.flush()
        lines = list(iter(self.stream.readline, b"\r\n"))
        assert b" 200 " in lines[0], lines[0]
        (length,) = (line for line in lines if line.startswith(b"Content-Length:"))
        return self.stream.read(int(length.split()[1]))

    def server_seconds(self) -> float:
        return float(self.ask("GET /metrics").split(b"\nprocess_cpu_seconds_total ")[1].split()[0])


@contextmanager
def serving(psctl: Path, exports: Path) -> Iterator[Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command: list[str | Path] = [
        psctl,
        "serve",
        "--model",
        exports,
        "--listen",
        f"127.0.0.1:{port}",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            assert any("listening on" in line for line in server.stderr)
            yield Client(port)
        finally:
            server.terminate()
