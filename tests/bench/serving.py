"""Compares a prediction server with ONNX Runtime on one core, and times how soon deltas go live.

Run it through `./setup.sh bench-serving`. The server parses JSON, hashes ids and looks them up.
ONNX Runtime is called in this process, on row numbers that are ready. The client has another core.
"""

import argparse
import itertools
import json
import os
import runpy
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from prediction_server import Client, output_of, serving

HERE = Path(__file__).resolve().parent
COLUMNS = ["label", *(f"I{i}" for i in range(1, 14)), *(f"C{i}" for i in range(1, 27))]
REQUEST_ROWS = 100
DELTAS = 5


class Measurement(NamedTuple):
    rows_per_second: float  # Of the scorer's own processor time.
    p50: float
    p99: float


def train(build: Path, folder: Path, rows: int) -> list[Path]:
    """Publishes a base, and deltas of over 100,000 rows."""
    for split in range(1 + DELTAS):
        place = folder / f"logs/20260101/{split:02}00"
        place.mkdir(parents=True)
        count = rows if split == 0 else 32_000
        (place / "part").write_text(output_of(build / "tests/clicklog", str(count), str(split + 1)))
        (place / "_SUCCESS").touch()
    settings = [f"data.train={folder}/logs", "online.split_minutes=60"]
    flags = [f"--set={setting}" for setting in (*settings, f"train.max_passes={1 + DELTAS}")]
    output_of(build / "psctl", "train", HERE / "ctr-dnn.toml", "--output", folder / "run", *flags)
    return sorted((folder / "run/exports").iterdir())


def time_deltas(client: Client, body: bytes, deltas: list[Path], live: Path) -> None:
    waits, slowest = [], 0.0
    client.ask("POST /predict", body)  # The first waits for oneDNN to make its code.
    for number, delta in enumerate(deltas, 2):
        time.sleep(0.137 * number)  # So that the deltas meet the server's looks at any point.
        delta.rename(live / delta.name)
        published, version = time.perf_counter(), ""
        while time.perf_counter() < published + 0.5 or version != str(number):
            started = time.perf_counter()
            before, version = version, json.loads(client.ask("POST /predict", body))["version"]
            slowest = max(slowest, time.perf_counter() - started)
            if before != version == str(number):
                waits.append(time.perf_counter() - published)
    print(f"live after {statistics.median(waits):.2f} s, at most {max(waits):.2f} s;", end=" ")
    print(f"the slowest request meanwhile took {1000 * slowest:.1f} ms")


def measure(calls: list[Callable[[], Any]], seconds: Callable[[], float]) -> Measurement:
    latencies, before = [], seconds()
    for call in itertools.islice(itertools.cycle(calls), 2000):
        started = time.perf_counter()
        call()
        latencies.append(1000 * (time.perf_counter() - started))
    p50, p99 = np.percentile(latencies, [50, 99])
    return Measurement(REQUEST_ROWS * len(latencies) / (seconds() - before), p50, p99)


def as_tensors(rows: list[dict[str, str]]) -> tuple[bytes, str]:
    """The body and the header of a binary request, as Triton's client sends it."""
    inputs, data = [], b""
    for name in COLUMNS[1:]:
        cells = [row[name].encode() for row in rows]
        if name.startswith("I"):
            datatype, raw = "FP32", np.array([float(c or 0) for c in cells], np.float32).tobytes()
        else:
            datatype, raw = "BYTES", b"".join(len(c).to_bytes(4, "little") + c for c in cells)
        size = {"binary_data_size": len(raw)}
        inputs.append(
            {"name": name, "shape": [len(rows)], "datatype": datatype, "parameters": size}
        )
        data += raw
    head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    return head + data, f"Inference-Header-Content-Length: {len(head)}\r\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000, help="to train the base on")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    psctl = args.build / "psctl"
    scoring_core, client_core = sorted(os.sched_getaffinity(0))[:2]

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        base, *deltas = train(args.build, folder, args.rows)
        tables = [json.loads(output_of(psctl, "inspect", d, "--json"))["tables"] for d in deltas]
        print("rows in each delta:", *(each["ids"]["changed"] for each in tables), end="; ")
        print("keys in the end:", tables[-1]["ids"]["keys"])
        output_of(psctl, "export-model", deltas[-1], "--to", folder / "onnx", "--format", "onnx")
        example = runpy.run_path(str(folder / "onnx/score.py"))["Model"](folder / "onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(folder / "onnx/model.onnx", options)

        lines = output_of(args.build / "tests/clicklog", "20000", "99").splitlines()
        rows = [dict(zip(COLUMNS[1:], line.split("\t")[1:], strict=True)) for line in lines]
        batches = [rows[i : i + REQUEST_ROWS] for i in range(0, len(rows), REQUEST_ROWS)]
        bodies = [json.dumps({"rows": batch}).encode() for batch in batches]

        live = folder / "live"
        live.mkdir()
        base.rename(live / base.name)
        os.sched_setaffinity(0, {scoring_core})
        with serving(psctl, live) as client:
            os.sched_setaffinity(0, {client_core})
            time_deltas(client, bodies[0], deltas, live)
            infer = "POST /v2/models/model/infer"
            ways: dict[str, list[Callable[[], Any]]] = {
                "ONNX Runtime": [partial(session.run, None, example.inputs(b)) for b in batches],
                "/predict": [partial(client.ask, "POST /predict", body) for body in bodies],
                "infer, binary": [partial(client.ask, infer, *as_tensors(b)) for b in batches],
            }
            served = json.loads(ways["/predict"][0]())["scores"]
            assert abs(ways["ONNX Runtime"][0]()[0] - served).max() < 1e-5

            results: dict[str, list[Measurement]] = {name: [] for name in ways}
            for _, (name, calls) in itertools.product(range(args.rounds), ways.items()):
                here = name == "ONNX Runtime"
                os.sched_setaffinity(0, {scoring_core if here else client_core})
                seconds = time.process_time if here else client.server_seconds
                results[name].append(measure(calls, seconds))

    medians = {name: Measurement(*np.median(each, axis=0)) for name, each in results.items()}
    for name, (speed, p50, p99) in medians.items():
        ratio = speed / medians["ONNX Runtime"].rows_per_second
        print(
            f"{name:14} {speed:7.0f} rows/s a core ({ratio:.2f})  p50 {p50:.2f}  p99 {p99:.2f} ms"
        )


if __name__ == "__main__":
    main()
