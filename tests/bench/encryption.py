"""Prints the cost of encryption for man/psctl-performance.7.md.

Plain and encrypted runs take turns, and each figure is the median of its rounds. Everything goes
over loopback, where PSCTL_ENCRYPTION=always stands in for a network.
"""

import argparse
import http.client
import json
import os
import resource
import ssl
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wire import HOST, NARROW, ROOT, job_arguments, start_cluster

PSCTL = ROOT / "build/psctl"
COLUMNS = [*(f"I{i}" for i in range(1, 14)), *(f"C{i}" for i in range(1, 27))]
MPIRUN = ["mpirun", "-np", "2", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
OVER_TCP = ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]


class Cost(NamedTuple):
    """For each row or request."""

    processor_seconds: float
    seconds: float


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def train(data: Path, rows: int, settings: list[str], encrypted: bool) -> Cost:
    """Counts the processor time of all the job's processes."""
    variables = {"PSCTL_ENCRYPTION": "always" if encrypted else "off"}
    with tempfile.TemporaryDirectory() as run:
        job = job_arguments(data, run, settings)
        busy, started = children_seconds(), time.perf_counter()
        if "train.mode=collective" in settings:
            command = [*MPIRUN, *OVER_TCP, str(PSCTL), "train", *job]
            subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)
        else:
            assert all(process.wait() == 0 for process in start_cluster(job, variables))
        return Cost((children_seconds() - busy) / rows, (time.perf_counter() - started) / rows)


def ask(connection: http.client.HTTPConnection, path: str, body: bytes | None = None) -> bytes:
    connection.request("GET" if body is None else "POST", path, body)
    reply = connection.getresponse()
    assert reply.status == 200, reply.read()
    return reply.read()


def server_seconds(connection: http.client.HTTPConnection) -> float:
    return float(ask(connection, "/metrics").split(b"\nprocess_cpu_seconds_total ")[1].split()[0])


def serve(folder: Path, body: bytes, requests: int, reconnect: bool, encrypted: bool) -> Cost:
    """Counts the server's processor time. One client sends one request at a time."""
    command = [str(PSCTL), "serve", "--model", "run", "--listen", f"{HOST}:8000"]
    connection = http.client.HTTPConnection(HOST, 8000)
    if encrypted:
        command += ["--tls-cert", "cert.pem", "--tls-key", "key.pem"]
        trust = ssl.create_default_context(cafile=folder / "cert.pem")
        connection = http.client.HTTPSConnection(HOST, 8000, context=trust)
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            assert any("listening on" in line for line in server.stderr)
            ask(connection, "/predict", body)
            busy, started = server_seconds(connection), time.perf_counter()
            for _ in range(requests):
                if reconnect:
                    connection.close()
                ask(connection, "/predict", body)
            seconds = time.perf_counter() - started
            return Cost((server_seconds(connection) - busy) / requests, seconds / requests)
        finally:
            server.terminate()


def compare(name: str, measure: Callable[[bool], Cost], rounds: int) -> None:
    pairs = [(measure(False), measure(True)) for _ in range(rounds)]
    plain = statistics.median(each.processor_seconds for each, _ in pairs)
    busy = statistics.median(b.processor_seconds / a.processor_seconds for a, b in pairs)
    speed = statistics.median(a.seconds / b.seconds for a, b in pairs)
    print(f"| {name} | {1e6 * plain:,.1f} | {busy:.2f} | {speed:.2f} |", flush=True)


def prepare_server(folder: Path, data: Path) -> None:
    train_once = [str(PSCTL), "train", *job_arguments(data, "run", [])]
    certify = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=bench"
    certify += f" -addext subjectAltName=IP:{HOST} -keyout key.pem -out cert.pem"
    for command in (train_once, certify.split()):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        data = folder / "rows.tsv"
        text = subprocess.check_output([ROOT / "build/tests/clicklog", str(args.rows), "1"])
        data.write_bytes(text)
        print("| | Plain: processor µs a row or request | Processor time | Throughput |")
        print("|---|---|---|---|")
        for mode in ("async", "collective"):
            for net, settings in (("wide net", []), ("one layer of 8", [NARROW])):
                job = partial(train, data, args.rows, [f"train.mode={mode}", *settings])
                compare(f"{mode}, {net}", job, args.rounds)

        prepare_server(folder, data)
        lines = text.decode().split("\n", 100)[:100]
        rows = [dict(zip(COLUMNS, line.split("\t")[1:], strict=True)) for line in lines]
        for name, count, requests, reconnect in (
            ("100 rows", 100, 1000, False),
            ("1 row", 1, 5000, False),
            ("1 row, a new connection each", 1, 1000, True),
        ):
            body = json.dumps({"rows": rows[:count]}).encode()
            compare(
                f"HTTPS, {name}", partial(serve, folder, body, requests, reconnect), args.rounds
            )


if __name__ == "__main__":
    main()
