"""Prints the traffic table of man/psctl-performance.7.md, from a server's own metrics."""

import contextlib
import os
import secrets
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
HOST = f"127.1.{os.getpid() // 250 % 250}.{os.getpid() % 250 + 1}"
ROWS = 400_000
NARROW = "phases.0.model.hidden=[8]"
CASES = {
    "async": [],
    "sync": ["train.mode=sync"],
    "async, `push_every = 4`": ["train.push_every=4"],
    "geo": ["train.mode=geo"],
    "async, one layer of 8": [NARROW],
    "the same, in batches of 2": [NARROW, "train.batch_size=2"],
}


def scrape() -> dict[str, float]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{HOST}:7100/metrics") as reply:
        lines = [line.split() for line in reply.read().decode().splitlines() if line[0] != "#"]
    return {name.split("{")[0].removeprefix("psctl_server_"): float(value) for name, value in lines}


def job_arguments(data: Path, run: str, settings: list[str]) -> list[str]:
    common = [f"data.train={data}", "train.workers=1", "checkpoint.every_passes=0", *settings]
    job = [str(ROOT / "tests/bench/ctr-dnn.toml"), "--output", run]
    return job + [word for setting in common for word in ("--set", setting)]


def start_cluster(job: list[str], more_variables: dict[str, str]) -> list[subprocess.Popen[bytes]]:
    """Returns a server and two trainers."""
    variables = {
        "PSCTL_SECRET": secrets.token_hex(),
        "PSCTL_SERVERS": f"{HOST}:7000",
        "PSCTL_TRAINERS": "2",
    }
    roles = [("serve", "0", "--metrics", f"{HOST}:7100"), ("train", "0"), ("train", "1")]
    return [
        subprocess.Popen(
            [ROOT / "build/psctl", role, *job, "--index", *rest],
            env=os.environ | variables | more_variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for role, *rest in roles
    ]


def measure(data: Path, settings: list[str]) -> dict[str, float]:
    """Returns the last reading, which misses at most a twentieth of a second."""
    with tempfile.TemporaryDirectory() as run:
        processes = start_cluster(job_arguments(data, run, settings), {})
        reading: dict[str, float] = {}
        while processes[0].poll() is None:
            time.sleep(0.05)
            with contextlib.suppress(OSError):
                reading = scrape()
        assert all(process.wait() == 0 for process in processes)
    return reading


def main() -> None:
    with tempfile.NamedTemporaryFile(suffix=".tsv") as data:
        subprocess.run([ROOT / "build/tests/clicklog", str(ROWS), "1"], stdout=data, check=True)
        for name, settings in CASES.items():
            got = measure(Path(data.name), settings)
            busy = got["process_cpu_seconds_total"]
            cells = [got["received_bytes_total"] / ROWS, got["sent_bytes_total"] / ROWS]
            cells += [round(got["requests_total"] / busy, -2), round(ROWS / busy, -3)]
            print(f"| {name} | {' | '.join(f'{cell:,.0f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
