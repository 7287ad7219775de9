"""How each trainer is run and timed."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from sklearn.metrics import roc_auc_score

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build"
TEST_ROWS = 100_000
INDEX_BYTES = 14  # What a key takes in memory beyond what it takes in a checkpoint.


class Failure(Exception):
    pass


class Measurement(NamedTuple):
    rows_per_second: float
    auc: float | None = None
    other_bytes: float | None = None  # Peak resident memory, less the tables.

    def __str__(self) -> str:
        auc = f", AUC {self.auc:.4f}" if self.auc else ""
        other = f", {self.other_bytes / 1e6:.0f} MB beyond the tables" if self.other_bytes else ""
        return f"{self.rows_per_second:8.0f} rows/s{auc}{other}"

    def against(self, other: "Measurement") -> str:
        auc = f", AUC {self.auc - other.auc:+.4f}" if self.auc and other.auc else ""
        return f"{self.rows_per_second / other.rows_per_second:.2f} times the rows a second{auc}"


def execute(*command: str | Path, cores: int = 2) -> tuple[str, float, int]:
    """Returns the output, the seconds and the peak resident bytes."""
    allowed = ",".join(str(core) for core in sorted(os.sched_getaffinity(0))[:cores])
    environment = os.environ | {"PYTHONPATH": str(HERE.parent / "crosscheck")}
    with tempfile.NamedTemporaryFile("r") as peak:
        # A direct child would begin with this process's peak.
        prefix = ["taskset", "-c", allowed, "/usr/bin/time", "--format=%M", f"--output={peak.name}"]
        started = time.perf_counter()
        run = subprocess.run([*prefix, *command], capture_output=True, text=True, env=environment)
        seconds = time.perf_counter() - started
        if run.returncode != 0:
            raise Failure(run.stderr[-2000:].strip())
        return run.stdout, seconds, int(peak.read()) * 1024


class Bench:
    """Every contender trains on the same generated rows, and scores the same other ones."""

    def __init__(self, folder: Path, rows: int, test_seed: int) -> None:
        self.folder = folder
        self.rows = rows
        self.test = self.generate(TEST_ROWS, test_seed)
        self.labels = [line.startswith("1") for line in self.test.read_text().splitlines()]

    def generate(self, rows: int, seed: int = 1) -> Path:
        path = self.folder / f"{rows}-{seed}.tsv"
        if not path.exists():
            with path.open("w") as file:
                command = [str(BUILD / "tests/clicklog"), str(rows), str(seed)]
                subprocess.run(command, stdout=file, check=True)
                os.fsync(file.fileno())
        return path

    def psctl(
        self, job: str, *settings: str, cores: int = 2, ranks: int = 1, times: int = 1
    ) -> Measurement:
        psctl, run, model = BUILD / "psctl", self.folder / "run", self.folder / "model"
        settings += (f"data.train={self.generate(self.rows * times)}",)
        settings += (f"train.workers={cores // ranks}",)
        launcher = []
        if ranks > 1:
            launcher = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-np", str(ranks)]
            launcher += ["--mca", "btl", "self,vader"]
        flags = [word for setting in settings for word in ("--set", setting)]
        execute("rm", "-rf", run, model)
        train: list[str | Path] = [psctl, "train", HERE / job, "--output", run, *flags]
        _, seconds, peak = execute(*launcher, *train, cores=cores)

        execute(psctl, "export-model", run, "--to", model)
        scores = [float(line) for line in execute(psctl, "predict", model, self.test)[0].split()]
        tables = json.loads(execute(psctl, "inspect", run, "--json")[0])["tables"].values()
        held = sum(table["bytes"] + INDEX_BYTES * table["keys"] for table in tables)
        other = peak - held if ranks == 1 else None
        return Measurement(self.rows * times / seconds, roc_auc_score(self.labels, scores), other)

    def peer(self, name: str, *flags: str) -> Measurement:
        # Paddle needs older libraries than the others.
        python = BUILD / "paddle/bin/python" if name == "paddle" else sys.executable
        script = HERE / f"{name}_baseline.py"
        output = execute(python, "-B", script, self.generate(self.rows), self.test, *flags)[0]
        result = json.loads(output)
        auc = roc_auc_score(self.labels, result["scores"])
        return Measurement(self.rows / result["seconds"], auc)

    def products(self, *widths: str) -> Measurement:
        return Measurement(float(execute(BUILD / "tests/bench_products", *widths)[0]))
