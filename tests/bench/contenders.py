"""How each trainer is run and timed."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.metrics import roc_auc_score

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build"
TEST_ROWS = 100_000
INDEX_BYTES = 14  # What a key takes in memory beyond what it takes in a checkpoint.
COUNTS = [f"I{i}" for i in range(1, 14)]
IDS = [f"C{i}" for i in range(1, 27)]
# The cells that hold the labels, in each of clicklog's layouts.
LABELS = {"clicks": [0], "purchases": [0, -1], "histories": [0]}


class Failure(Exception):
    pass


class Measurement(NamedTuple):
    speed: float  # In rows a second.
    aucs: tuple[float, ...] = ()  # One for each head.
    other_bytes: float | None = None  # Peak resident memory, less the tables.
    way: str = ""  # How PyTorch was run.

    def __str__(self) -> str:
        aucs = "".join(f", AUC {auc:.4f}" for auc in self.aucs)
        other = f", {self.other_bytes / 1e6:.0f} MB beyond the tables" if self.other_bytes else ""
        way = f", {self.way}" if self.way else ""
        return f"{self.speed:8.0f} rows/s{aucs}{other}{way}"


def execute(*command: str | Path, cores: int = 2) -> tuple[str, float, int]:
    """Returns the output, the seconds and the peak resident bytes."""
    allowed = ",".join(str(core) for core in sorted(os.sched_getaffinity(0))[:cores])
    environment = os.environ | {
        "PYTHONPATH": str(HERE.parent / "crosscheck"),
        "TORCHINDUCTOR_CACHE_DIR": str(BUILD / "torch-cache"),
    }
    # The output goes to a file, because reading a pipe would take time from the same cores.
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as output:
        # A direct child would begin with this process's peak.
        prefix = ["taskset", "-c", allowed, "/usr/bin/time", "--format=%M", f"--output={peak.name}"]
        started = time.perf_counter()
        run = subprocess.run(
            [*prefix, *command], stdout=output, stderr=subprocess.PIPE, text=True, env=environment
        )
        seconds = time.perf_counter() - started
        if run.returncode != 0:
            raise Failure(run.stderr[-2000:].strip())
        output.seek(0)
        return output.read(), seconds, int(peak.read()) * 1024


def to_parquet(tsv: Path) -> Path:
    """Writes the rows as pyarrow does by default, unless they are there already."""
    path = tsv.with_suffix(".parquet")
    if not path.exists():
        table = pyarrow.csv.read_csv(
            tsv,
            pyarrow.csv.ReadOptions(column_names=["label", *COUNTS, *IDS]),
            pyarrow.csv.ParseOptions(delimiter="\t"),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(IDS, pa.string()), strings_can_be_null=True
            ),
        )
        unfinished = tsv.with_suffix(".unfinished")
        pyarrow.parquet.write_table(table, unfinished)
        unfinished.rename(path)
        os.sync()
    return path


@functools.cache
def read_labels(path: Path, layout: str) -> Any:
    with path.open() as lines:
        return np.array([[int(line.split("\t")[i]) for i in LABELS[layout]] for line in lines])


def aucs(path: Path, layout: str, scores: Any) -> tuple[float, ...]:
    labels = read_labels(path, layout)
    heads = zip(labels.T, np.reshape(scores, labels.shape).T, strict=True)
    return tuple(roc_auc_score(*head) for head in heads)


def parse_scores(output: str) -> Any:
    """Only a model with several heads prints a header."""
    lines = output.splitlines()
    return np.loadtxt(lines, delimiter=",", skiprows=int("," in lines[0]))


class Bench:
    """Every contender trains on the same generated rows, and scores the same other ones."""

    def __init__(self, binary: Path, folder: Path, rows: int, test_seed: int) -> None:
        self.binary = binary
        self.folder = folder
        self.rows = rows
        self.test_seed = test_seed
        self.trials: dict[tuple[str, ...], dict[str, float]] = {}  # By PyTorch's flags.
        self.models: dict[tuple[str, ...], Path] = {}  # Those that have been trained for `predict`.

    def generate(self, layout: str, rows: int, seed: int = 1) -> Path:
        path = self.folder / f"{layout}-{rows}-{seed}.tsv"
        if not path.exists():
            flags = [] if layout == "clicks" else [f"--{layout}"]
            unfinished = path.with_suffix(".unfinished")
            with unfinished.open("w") as file:
                command = [str(BUILD / "tests/clicklog"), *flags, str(rows), str(seed)]
                subprocess.run(command, stdout=file, check=True)
                os.fsync(file.fileno())
            unfinished.rename(path)
        return path

    def train_and_test(self, layout: str) -> tuple[Path, Path]:
        return self.generate(layout, self.rows), self.generate(layout, TEST_ROWS, self.test_seed)

    def psctl(
        self,
        job: str,
        *settings: str,
        layout: str = "clicks",
        parquet: bool = False,
        cores: int = 2,
        ranks: int = 1,
        times: int = 1,
    ) -> Measurement:
        """Leaves the run in the folder, as `run`."""
        run = self.folder / "run"
        train, test = self.generate(layout, self.rows * times), self.train_and_test(layout)[1]
        scored = test
        if parquet:
            train, scored = to_parquet(train), to_parquet(test)
            settings += ('data={label = "label"}',)  # The job's [data] describes TSV.
        settings += (f"data.train={train}",)
        launcher = []
        if ranks > 1:
            launcher = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-np", str(ranks)]
            launcher += ["--mca", "btl", "self,vader"]
        flags = [word for setting in settings for word in ("--set", setting)]
        shutil.rmtree(run, ignore_errors=True)
        command: list[str | Path] = [self.binary, "train", HERE / job, "--output", run, *flags]
        _, seconds, peak = execute(*launcher, *command, cores=cores)

        scores = parse_scores(execute(self.binary, "predict", run, scored)[0])
        tables = json.loads(execute(self.binary, "inspect", run, "--json")[0])["tables"].values()
        held = sum(table["bytes"] + INDEX_BYTES * table["keys"] for table in tables)
        other = peak - held if ranks == 1 else None
        return Measurement(self.rows * times / seconds, aucs(test, layout, scores), other)

    def predict(self, job: str, *settings: str, cores: int) -> Measurement:
        """Scores the training rows, so the AUC says only whether two runs agree."""
        key = (job, *settings)
        if key not in self.models:
            self.psctl(job, *settings)
            model = self.folder / f"model-{len(self.models)}"
            shutil.rmtree(model, ignore_errors=True)
            execute(self.binary, "export-model", self.folder / "run", "--to", model)
            self.models[key] = model
        rows = self.generate("clicks", self.rows)
        output, seconds, _ = execute(self.binary, "predict", self.models[key], rows, cores=cores)
        return Measurement(self.rows / seconds, aucs(rows, "clicks", parse_scores(output)))

    def run_script(self, name: str, *flags: str, layout: str) -> Any:
        # Paddle needs older libraries than the others.
        python = BUILD / "paddle/bin/python" if name == "paddle" else sys.executable
        script = HERE / f"{name}_baseline.py"
        return json.loads(execute(python, "-B", script, *self.train_and_test(layout), *flags)[0])

    def peer(self, name: str, *flags: str, layout: str = "clicks") -> Measurement:
        result = self.run_script(name, *flags, layout=layout)
        test = self.train_and_test(layout)[1]
        return Measurement(self.rows / result["seconds"], aucs(test, layout, result["scores"]))

    def torch(self, *flags: str, layout: str = "clicks", onednn: bool = True) -> Measurement:
        """Runs in the way that one short trial has found fastest with these flags."""
        if flags not in self.trials:
            self.trials[flags] = self.run_script("torch", *flags, "--trial", layout=layout)
            steps = (f"{way} {1000 * step:.1f} ms" for way, step in self.trials[flags].items())
            print(f"trial  PyTorch {' '.join(flags)}: {', '.join(steps)}", flush=True)
        trial = self.trials[flags]
        way = min((way for way in trial if onednn or way != "oneDNN"), key=trial.__getitem__)
        return self.peer("torch", *flags, "--way", way, layout=layout)._replace(way=way)

    def products(self, *widths: str) -> Measurement:
        return Measurement(float(execute(BUILD / "tests/bench_products", *widths)[0]))

    def table(self, repeats: int) -> dict[str, float]:
        """Prints all the table's figures. Returns each load's speed, as a share of the disk's."""
        output = execute(BUILD / "tests/bench_table", self.folder, str(repeats))[0]
        print(output, flush=True)
        found = re.findall(r"keys (\w+ vectors).*?load / plain read +([\d.]+)", output, re.DOTALL)
        if len(found) != 2:
            raise Failure("bench_table did not print a ratio for each load")
        return {rows: float(ratio) for rows, ratio in found}
