"""A running psctl, and what the system and its own /metrics say of it."""

import http.client
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from types import TracebackType

BUILD = Path(__file__).resolve().parent.parent.parent / "build"
PSCTL = BUILD / "psctl"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Watched:
    """Starts psctl with these arguments, and kills it on leaving a `with` block."""

    def __init__(self, log: Path, *arguments: str | Path, port_flag: str = "--metrics") -> None:
        self.port = free_port()
        self.log = log
        command = [PSCTL, *arguments, port_flag, f"127.0.0.1:{self.port}"]
        with log.open("w") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file)
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port)

    def __enter__(self) -> "Watched":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.process.kill()
        self.process.wait()

    def running(self) -> bool:
        return self.process.poll() is None

    def wait_until(self, condition: Callable[[], object], pause: float = 0.002) -> None:
        while not condition():
            if not self.running():
                raise RuntimeError(self.log.read_text()[-2000:])
            time.sleep(pause)

    def wait_for_metric(self, name: str, least: float) -> None:
        self.wait_until(lambda: self.metrics().get(name, 0) >= least, 0.1)

    def stop(self) -> float:
        """Returns the seconds from SIGTERM to the exit."""
        started = time.perf_counter()
        self.process.send_signal(signal.SIGTERM)
        self.process.wait()
        return time.perf_counter() - started

    def ask(self, path: str, body: str | None = None) -> str:
        """Returns "" while nothing answers."""
        try:
            self.connection.request("GET" if body is None else "POST", path, body)
            response = self.connection.getresponse()
            text = response.read().decode()
            if response.status not in (200, 503):
                raise RuntimeError(text)
            return text if response.status == 200 else ""
        except (OSError, http.client.HTTPException):
            self.connection.close()
            return ""

    def metrics(self) -> dict[str, float]:
        """Each metric, summed over its labels."""
        sums: dict[str, float] = {}
        for line in self.ask("/metrics").splitlines():
            if not line.startswith("#"):
                name = line.split("{")[0].split()[0]
                sums[name] = sums.get(name, 0) + float(line.split()[-1])
        return sums

    def _field(self, file: str, name: str) -> int:
        try:
            lines = Path(f"/proc/{self.process.pid}/{file}").read_text().splitlines()
        except OSError:
            return 0
        return next((int(line.split()[1]) for line in lines if line.startswith(name + ":")), 0)

    def memory(self, field: str = "VmRSS") -> int:
        return 1024 * self._field("status", field)

    def written_bytes(self) -> int:
        return self._field("io", "write_bytes")

    def processor_seconds(self) -> float:
        # This is the clock that clock_getcpuclockid(3) returns for the process.
        return time.clock_gettime(~self.process.pid << 3 | 2)


def sync_disks() -> None:
    """Keeps one measurement from paying for the writes of the one before."""
    os.sync()
