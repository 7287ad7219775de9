"""Compares a prediction server that maps its model with one that loads it.

    python3 tests/bench/mapping.py build [--keys 10000000] [--folder DIR]

It trains a base and some deltas, and then measures both kinds of server on them in turn: the start,
the speed with ids that are drawn evenly from the whole table, how soon a delta and a base go live,
and the memory. DIR must be on a disk, and needs about 250 bytes for each key.
"""

import argparse
import http.client
import json
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
SLOTS = 26
REQUEST_ROWS = 100
DELTAS = 5
DELTA_ROWS = 4000


def run(*command: str | Path) -> None:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)


def write_split(folder: Path, name: str, ids: Iterable[int]) -> None:
    """Each id stands for a row that has it in every slot."""
    place = folder / "logs" / name
    place.mkdir(parents=True)
    with (place / "part").open("w") as part:
        for each in ids:
            part.write(str(each % 2) + "\t1" * 13 + f"\t{each:x}" * SLOTS + "\n")
    (place / "_SUCCESS").touch()


def train(psctl: Path, folder: Path, ids: int) -> list[Path]:
    """Publishes a base, the deltas, and the base that ends the day."""
    write_split(folder, "20260101/0000", range(ids))
    for split in range(1, DELTAS + 3):
        changed = random.Random(split).sample(range(ids + ids // 10), DELTA_ROWS)
        write_split(folder, f"20260101/{3 * split:02}00", changed)
    settings = [
        f"data.train={folder}/logs",
        "online={split_minutes=180, end_day=20260101}",
        "phases.train.model.hidden=[64]",
        "publish.gate=false",
        "checkpoint={every_passes=100, keep=1, keep_hours=0}",
    ]
    flags = [f"--set={setting}" for setting in settings]
    run(psctl, "train", HERE / "ctr-dnn.toml", "--output", folder / "run", *flags)
    shutil.rmtree(folder / "run/checkpoints")
    return sorted((folder / "run/exports").iterdir())


def request_body(draw: random.Random, ids: int) -> bytes:
    counts = {f"I{i}": "1" for i in range(1, 14)}
    rows = [
        counts | {f"C{i}": f"{draw.randrange(ids):x}" for i in range(1, SLOTS + 1)}
        for _ in range(REQUEST_ROWS)
    ]
    return json.dumps({"rows": rows}).encode()


class Server:
    def __init__(self, pid: int, port: int) -> None:
        self.pid = pid
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def ask(self, path: str, body: bytes | None = None) -> bytes:
        self.connection.request("GET" if body is None else "POST", path, body)
        response = self.connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer
        return answer

    def metric(self, name: str) -> float:
        return float(self.ask("/metrics").split(f"\n{name} ".encode())[1].split()[0])

    def anonymous_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) / 1024


@contextmanager
def serving(psctl: Path, exports: Path, flag: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [str(psctl), "serve", "--model", str(exports), "--listen", f"127.0.0.1:{port}", flag]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            assert any("listening on" in line for line in process.stderr)
            yield Server(process.pid, port)
        finally:
            process.terminate()


def offer(version: Path, live: Path) -> None:
    shutil.copytree(version, live / "new.tmp", copy_function=os.link)
    (live / "new.tmp").rename(live / version.name)


def take_up(server: Server, version: Path, live: Path) -> tuple[float, float]:
    """Returns the seconds until the version is served, and the most memory meanwhile."""
    offer(version, live)
    offered, peak = time.perf_counter(), 0.0
    while server.metric("psctl_serving_version") != int(version.name.split("-")[0]):
        peak = max(peak, server.anonymous_mib())
        time.sleep(0.005)
    return time.perf_counter() - offered, peak


def evict(version: Path) -> None:
    """Drops the version's files from the system's cache."""
    for path in version.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(
    psctl: Path, versions: list[Path], live: Path, flag: str, bodies: list[bytes]
) -> tuple[dict[str, float], list[bytes]]:
    """Returns the figures, and the answers from the last delta."""
    base, *deltas, next_base = versions
    live.mkdir()
    offer(base, live)
    figures = {}
    evict(base)
    for cache in ("cold", "warm"):
        started = time.perf_counter()
        with serving(psctl, live, flag) as server:
            figures[f"seconds to listen, {cache} cache"] = time.perf_counter() - started
            server.ask("/predict", bodies[0])
            figures[f"seconds to the first answer, {cache} cache"] = time.perf_counter() - started

    with serving(psctl, live, flag) as server:
        waits = []
        for delta in deltas:
            time.sleep(0.537)  # So that the deltas meet the server's looks at any point.
            waits.append(take_up(server, delta, live)[0])
        figures["seconds until a delta is live, at most"] = max(waits)
        answers = [server.ask("/predict", body) for body in bodies]
        speeds = []
        for _ in range(5):
            before = server.metric("process_cpu_seconds_total")
            for body in bodies:
                server.ask("/predict", body)
            seconds = server.metric("process_cpu_seconds_total") - before
            speeds.append(REQUEST_ROWS * len(bodies) / seconds)
        figures["rows a second on a core"] = statistics.median(speeds)
        figures["anonymous MiB"] = server.anonymous_mib()
        seconds, peak = take_up(server, next_base, live)
        figures["seconds until a base is live"] = seconds
        figures["anonymous MiB while taking up a base"] = peak
        figures["keys"] = server.metric('psctl_serving_keys{table="ids"}')
    shutil.rmtree(live)
    return figures, answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--keys", type=int, default=10_000_000)
    parser.add_argument("--folder", type=Path, help="for the temporary files")
    args = parser.parse_args()
    psctl, ids = args.build / "psctl", args.keys // SLOTS

    with tempfile.TemporaryDirectory(dir=args.folder) as temporary:
        folder = Path(temporary).resolve()
        versions = train(psctl, folder, ids)
        draw = random.Random(0)
        bodies = [request_body(draw, ids) for _ in range(400)]
        loaded, expected = measure(psctl, versions, folder / "live", "--no-map", bodies)
        mapped, answers = measure(psctl, versions, folder / "live", "--map", bodies)
    assert answers == expected, "the scores differ"

    print(f"{'':42}{'loaded':>12}{'mapped':>12}{'ratio':>7}")
    for name, before in loaded.items():
        print(f"{name:42}{before:12.2f}{mapped[name]:12.2f}{mapped[name] / before:7.2f}")


if __name__ == "__main__":
    main()
