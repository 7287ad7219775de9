"""Checks that other people's tools get psctl's scores. Run it through `./setup.sh clients`.

For each model type, in one phase and in two, and for a net with every block, the trainer's
evaluation is compared with `psctl predict`, with ONNX Runtime through the exported example, and
with a server through /predict and through Triton's client. KServe's client is tried too if it is
installed.
"""

import asyncio
import csv
import gzip
import http.client
import importlib.util
import io
import json
import random
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tritonclient.http as triton

ROOT = Path(__file__).resolve().parents[2]
PSCTL = ROOT / sys.argv[1] / "psctl"
TYPES = (
    "lr",
    "fm",
    "dnn",
    "wide_deep",
    "deepfm",
    "dcn_v2",
    "dlrm",
    "ffm",
    "autoint",
    "finalmlp",
    "mmoe",
    "ple",
)
ODD_ROWS = "0,0,,,,,,\n0,0,new,ad1:2.5,site1.0,food:-1|food|new:0,-3,NA\n"
ONE_PHASE = """
data = {label = "clicked", train = "train.csv", eval = "test.csv"}
features = [
  {columns = ["user", "ad"], kind = "sparse"},
  {columns = "price", kind = "dense", transform = "log1p"},
]
phases = [{name = "join"}]
dump = {eval = true}
"""
EVERY_TASK = """
data = {train = "train.csv", eval = "test.csv"}
heads = [
  {label = "clicked"},
  {name = "mean", label = "price", task = "regression"},
  {name = "robust", label = "position", task = "huber"},
  {name = "spend", label = "price", task = "tweedie", given = "clicked"},
  {label = "converted", task = "soft", given = "clicked"},
]
features = [{columns = ["user", "ad", "site"], kind = "sparse"}]
phases = [{model.type = "deepfm"}]
dump = {eval = true}
"""

HISTORIES = """
data = {label = "y", train = "train.csv", eval = "test.csv"}
tables = {items.dim = 6, shops.dim = 3}
phases = [{name = "join", data_norm = true}]
dump = {eval = true}
train.epochs = 3

[[features]]
columns = "item"
kind = "sparse"
table = "items"

[[features]]
columns = ["shops", "items"]
kind = "sequence"
separator = "|"
target = ["", "item"]
table = "shops"
max_length = 300
"""

Rows = list[dict[str, str]]


def run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result.stdout


def numbers(text: str, rows: int) -> Any:
    """An empty cell, such as a missing label, is NaN."""
    return np.genfromtxt(text.splitlines()[-rows:], delimiter=",", ndmin=2).reshape(rows, -1)


@contextmanager
def serving(model: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command: list[str | Path] = [PSCTL, "serve", "--model", model, "--listen", address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            assert any("listening on" in line for line in server.stderr)
            yield address
        finally:
            server.terminate()


def by_predict_route(address: str, rows: Rows) -> Any:
    connection = http.client.HTTPConnection(address)
    connection.request("POST", "/predict", json.dumps({"rows": rows}))
    scores = json.load(connection.getresponse())["scores"]
    return np.array([list(s.values()) if isinstance(s, dict) else [s] for s in scores])


def arrays(metadata: Any, rows: Rows) -> Iterator[tuple[str, str, Any]]:
    """Each input, in the datatype that the server asks for."""
    for each in metadata["inputs"]:
        cells = [row[each["name"]] for row in rows]
        if each["datatype"] == "BYTES":
            yield each["name"], "BYTES", np.array(cells, object)
        else:
            gap = np.full(each["shape"][1:], np.nan).tolist()
            values = [json.loads(cell) if cell else gap for cell in cells]
            yield each["name"], "FP32", np.array(values, np.float32)


def by_triton(address: str, rows: Rows, binary: bool) -> Any:
    with triton.InferenceServerClient(address) as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("model") and not client.is_model_ready("other")
        assert client.get_server_metadata()["name"] == "psctl"
        metadata = client.get_model_metadata("model")
        inputs = [
            triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array, binary)
            for name, datatype, array in arrays(metadata, rows)
        ]
        names = [output["name"] for output in metadata["outputs"]]
        outputs = None if binary else [triton.InferRequestedOutput(name, False) for name in names]
        result = client.infer("model", inputs, metadata["versions"][0], outputs, request_id="7")
        assert result.get_response()["id"] == "7"
        return np.stack([result.as_numpy(name) for name in names], axis=1)


async def by_kserve(address: str, rows: Rows, binary: bool) -> Any:
    import kserve

    with triton.InferenceServerClient(address) as other:
        metadata = other.get_model_metadata("model")
    inputs = []
    for name, datatype, array in arrays(metadata, rows):
        inputs.append(kserve.InferInput(name, list(array.shape), datatype))
        inputs[-1].set_data_from_numpy(array, binary)
    client, url = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2")), f"http://{address}"
    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, "model")
    result = await client.infer(url, kserve.InferRequest("model", inputs), model_name="model")
    await client.close()
    return np.stack([output.as_numpy() for output in result.outputs], axis=1)


def check(job: Path, settings: list[str]) -> dict[str, float]:
    """The largest difference of each way of scoring from `psctl predict`, relative above 1."""
    folder = job.parent
    test, run_folder, model = folder / "test.csv", folder / "run", folder / "model"
    rows = list(csv.DictReader(io.StringIO(test.read_text())))
    flags = [word for setting in settings for word in ("--set", setting)]
    run(PSCTL, "train", job, "--output", run_folder, "--restart", *flags)
    run(PSCTL, "export-model", run_folder, "--to", model)
    expected = numbers(run(PSCTL, "predict", model, test), len(rows))
    assert expected.std(axis=0).min() > 1e-3

    dump = max((run_folder / "dumps").iterdir())  # Each epoch has one.
    scores = {"trainer": numbers(dump.read_text(), len(rows))[:, 2::2]}
    for name, more in ("onnx", []), ("onnx apart", ["--external-data"]):
        run(PSCTL, "export-model", run_folder, "--to", folder / "onnx", "--format", "onnx", *more)
        onnx.checker.check_model(folder / "onnx/model.onnx", full_check=True)
        scores[name] = numbers(run(sys.executable, folder / "onnx/score.py", test), len(rows))
    with serving(model) as address:
        scores["/predict"] = by_predict_route(address, rows)
        for name, binary in ("json", False), ("binary", True):
            scores[f"triton {name}"] = by_triton(address, rows, binary)
            if importlib.util.find_spec("kserve"):
                scores[f"kserve {name}"] = asyncio.run(by_kserve(address, rows, binary))
    assert all(got.shape == expected.shape for name, got in scores.items() if name != "trainer")
    unit = np.maximum(abs(expected), 1)
    return {
        name: (abs(got - expected[:, : got.shape[1]]) / unit[:, : got.shape[1]]).max()
        for name, got in scores.items()
    }


def write_histories(path: Path, lengths: list[int]) -> None:
    rng = random.Random(len(lengths))
    lines = ["y,item,items,shops"]
    for length in lengths:
        item, items = rng.choice("abcdef"), rng.choices([*"abcdef", ""], k=length)
        shops = rng.choices([*"xyz", ""], k=length if rng.random() < 0.9 else 0)
        lines.append(f"{int(item in items[-2:])},{item},{'|'.join(items)},{'|'.join(shops)}")
    path.write_text("\n".join(lines) + "\n")


def history_jobs(folder: Path) -> Iterator[tuple[str, Path, list[str]]]:
    folder.mkdir()
    write_histories(folder / "train.csv", [*range(10)] * 300 + [400] * 10)
    # ONNX Runtime gets 512 rows at a time, so its last batch has no items at all.
    write_histories(folder / "test.csv", [1000, 400, *[*range(10)] * 51, 0, 0])
    job = folder / "histories.toml"
    job.write_text(HISTORIES)
    yield "din", job, ["phases.join.model={type='din', norm='batch', activation='dice'}"]
    yield "bst", job, ["phases.join.model.type=bst", "features.1.order=newest_first"]


def main() -> int:
    worst: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, count, more in ("train", 4000, ""), ("test", 600, ODD_ROWS):
            with gzip.open(ROOT / f"data/sample-{name}.csv.gz", "rt") as sample:
                (folder / f"{name}.csv").write_text("".join(sample.readlines()[:count]) + more)
        (folder / "one.toml").write_text(ONE_PHASE)
        jobs = []
        shutil.copy(ROOT / "tests/crosscheck/every_feature.toml", folder / "two.toml")
        for kind in TYPES:
            towers = [] if kind in ("lr", "fm", "ffm") else ["heads.buy.hidden=[4]"]
            rank = ["phases.join.model.cross_rank=3"] if kind == "dcn_v2" else []
            for job, settings in ("one.toml", []), ("two.toml", towers + rank):
                jobs.append((kind, folder / job, [f"phases.join.model.type={kind}", *settings]))
        layers = (ROOT / "tests/crosscheck/every_block.toml").read_text().split("\nlayers =")[1]
        jobs.append(
            ("composed", folder / "two.toml", [f"phases.join.model.layers={layers.strip()}"])
        )
        jobs += history_jobs(folder / "histories")
        tasks = folder / "tasks"
        tasks.mkdir()
        shutil.copy(folder / "train.csv", tasks)
        (tasks / "test.csv").write_text((folder / "test.csv").read_text().removesuffix(ODD_ROWS))
        (tasks / "tasks.toml").write_text(EVERY_TASK)
        jobs.append(("deepfm", tasks / "tasks.toml", []))
        raw = folder / "raw"
        raw.mkdir()
        for name in "train.csv", "test.csv":
            shutil.copy(ROOT / "tests/crosscheck/raw_values.csv", raw / name)
        shutil.copy(ROOT / "tests/crosscheck/raw_values.toml", raw)
        jobs.append(
            ("deepfm", raw / "raw_values.toml", [f"data.eval={raw}/test.csv", "dump.eval=true"])
        )
        for kind, path, settings in jobs:
            differences = check(path, settings)
            print(f"{kind:10} {path.name}: {np.max(list(differences.values())):.1e}", flush=True)
            for name, difference in differences.items():
                worst[name] = np.maximum(worst.get(name, 0), difference)
    for name, difference in worst.items():
        print(f"{name:14} {difference:.1e} {'ok' if difference <= 1e-5 else 'FAILED'}")
    return 0 if all(difference <= 1e-5 for difference in worst.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
