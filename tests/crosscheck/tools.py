"""Checks psctl against TensorBoard, pyarrow and scikit-learn. Usage: tools.py BUILD_DIR"""

import csv
import json
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
from sklearn.metrics import log_loss, roc_auc_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

Json = dict[str, Any]
Result = tuple[str, float, float]  # A case, its largest difference, and its tolerance.

PASSES = 6
PASS_ROWS = 400
SCALARS = ["auc", "logloss", "mae", "rmse", "actual_ctr", "predicted_ctr", "copc", "bucket_error"]
SCALARS += ["ne", "uauc", "wuauc", "ndcg", "hit_rate"]
JOB = f"""
data = {{ label = "clicked", train = ["train.csv"], eval = ["test.csv"], weight = "weight" }}
features = [
  {{ columns = ["price"], kind = "dense" }},
  {{ columns = ["user", "site", "ad"], kind = "sparse" }},
]
tables.ids.dim = 4
phases = [
  {{ name = "join", trains = ["dense"], counts = true, model.hidden = [8] }},
  {{ name = "update", model.hidden = [8] }},
]
train = {{ mode = "sync", batch_size = 16, pass_rows = {PASS_ROWS}, eval_every_passes = 2 }}
checkpoint.every_passes = 2
metrics = {{ user = "user", slice_by = ["site"] }}
dump = {{ eval = true, fields = ["user", "site", "weight"] }}
"""


@dataclass(frozen=True)
class Psctl:
    binary: Path
    directory: Path

    def run(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            [self.binary, *arguments],
            cwd=self.directory,
            env={**os.environ, "PATH": path},
            capture_output=True,
        )
        if done.returncode != 0:
            sys.exit(f"psctl {arguments} exited with {done.returncode}: {done.stderr.decode()}")
        return done

    def train(self, name: str, *settings: str) -> Path:
        self.run("train", "job.toml", "--output", name, *(f"--set={s}" for s in settings))
        return self.directory / name

    def predict(self, run: Path, file: str) -> bytes:
        self.run("export-model", str(run), "--to", f"{run}-model")
        return self.run("predict", f"{run}-model", file).stdout


def write_rows(path: Path, count: int, seed: int) -> None:
    """Writes the same rows as CSV and as Parquet."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        price, ad = round(rng.uniform(-2, 2), 3), rng.randrange(20)
        rows.append(
            {
                "clicked": int(rng.random() < 1 / (1 + math.exp(1 - price - ad % 2))),
                "weight": rng.choice([0.25, 1.0, 3.0]),
                "price": price if rng.random() < 0.9 else None,
                "user": f"u{int(rng.expovariate(0.05))}",  # The rare ones have only one class.
                "site": rng.choice(["news", "a, b", 'say "hi"', "café", None]),
                "ad": ad if rng.random() < 0.9 else None,
            }
        )
    with path.with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path.with_suffix(".parquet"))


def reports(run: Path) -> list[Json]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_bytes().splitlines()]


def scalar_difference(run: Path, passes: int) -> float:
    """Returns how far, relatively, TensorBoard's scalars are from metrics.jsonl."""
    expected: dict[str, list[tuple[int, float]]] = {}
    for report in reports(run):
        values = {name: report[name] for name in SCALARS if report[name] is not None}
        if report["seconds"] > 0:
            values["examples_per_second"] = report["examples"] / report["seconds"]
        for name, value in values.items():
            tag = f"{report['event']}/{report['phase']}/{report['head']}/{name}"
            expected.setdefault(tag, []).append((report["pass"], value))
    if [step for step, _ in expected["train/update/clicked/auc"]] != list(range(1, passes + 1)):
        print("metrics.jsonl does not have each pass once")
        return math.inf

    events = EventAccumulator(str(run / "tensorboard")).Reload()
    found = {tag: events.Scalars(tag) for tag in events.Tags()["scalars"]}
    differences = []
    for tag in sorted(expected.keys() | found.keys()):
        wanted = [step for step, _ in expected.get(tag, [])]
        steps = [event.step for event in found.get(tag, [])]
        if steps != wanted or len(set(steps)) != len(steps):
            print(f"{tag} has the steps {steps}, and metrics.jsonl has {wanted}")
            return math.inf
        for event, (_, value) in zip(found[tag], expected[tag], strict=True):
            differences.append(abs(event.value - value) / (abs(value) or 1))
    return largest(differences)


def largest(differences: list[float]) -> float:
    return max(differences) if all(map(math.isfinite, differences)) else math.inf


def check_tensorboard(psctl: Psctl) -> Iterator[Result]:
    tolerance = 2**-23  # Scalars are floats.
    yield "tensorboard: unbroken", scalar_difference(psctl.train("unbroken"), PASSES), tolerance
    run = psctl.train("resumed", "train.max_passes=3")
    yield "tensorboard: stopped", scalar_difference(run, 3), tolerance
    yield "tensorboard: resumed", scalar_difference(psctl.train("resumed"), PASSES), tolerance
    run = psctl.train("unbroken", "data.eval=train.csv")
    yield "tensorboard: evaluated again", scalar_difference(run, PASSES), tolerance
    for name, every in {"redone": PASSES, "redone after an eval": 2}.items():
        run = psctl.train(name, f"train.eval_every_passes={every}")
        shutil.rmtree(max((run / "checkpoints").iterdir()))
        # Another batch size makes the redone passes differ from the ones that they replace.
        psctl.train(name, f"train.eval_every_passes={every}", "train.batch_size=8")
        yield f"tensorboard: {name}", scalar_difference(run, PASSES), tolerance


def check_parquet(psctl: Psctl) -> Iterator[Result]:
    files = ["data.train=train.parquet", "data.eval=test.parquet"]
    runs = psctl.train("csv"), psctl.train("parquet", *files)
    dumps = [max((run / "dumps").iterdir()).read_bytes() for run in runs]
    predictions = [psctl.predict(run, "test.csv") for run in runs]
    for name, (a, b) in {"evaluation dumps": dumps, "predictions": predictions}.items():
        yield f"parquet: {name}", 0 if a and a == b else math.inf, 0


def score(metric: str, rows: list[Json]) -> float:
    function = {"auc": roc_auc_score, "logloss": log_loss}[metric]
    labels, scores, weights = (
        [float(row[column]) for row in rows]
        for column in ("clicked_label", "clicked_score", "weight")
    )
    return float(function(labels, scores, sample_weight=weights))


def group(rows: list[Json], column: str) -> dict[str, list[Json]]:
    groups: dict[str, list[Json]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return groups


def check_metrics(psctl: Psctl) -> Iterator[Result]:
    run = psctl.train("metrics")
    report = [report for report in reports(run) if report["event"] == "eval"][-1]
    with max((run / "dumps").iterdir()).open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    sites, slices = group(rows, "site"), report["slices"]["site"]
    if sites.keys() != slices.keys():
        sys.exit(f"the slices are {list(slices)}, not {list(sites)}")
    # psctl's AUC comes from buckets, in which close scores tie.
    for metric, tolerance in {"auc": 1e-4, "logloss": 1e-6}.items():
        yield f"metrics: weighted {metric}", abs(report[metric] - score(metric, rows)), tolerance
        differences = [abs(slices[site][metric] - score(metric, sites[site])) for site in sites]
        yield f"metrics: {metric} of slices", largest(differences), tolerance

    users = [u for u in group(rows, "user").values() if len(group(u, "clicked_label")) == 2]
    aucs = [score("auc", user) for user in users]
    weights = [sum(float(row["weight"]) for row in user) for user in users]
    wuauc = sum(auc * weight for auc, weight in zip(aucs, weights, strict=True)) / sum(weights)
    yield "metrics: users with both classes", abs(report["users"] - len(users)), 0
    yield "metrics: uauc", abs(report["uauc"] - sum(aucs) / len(aucs)), 1e-6
    yield "metrics: wuauc", abs(report["wuauc"] - wuauc), 1e-6


def main() -> int:
    failed = False
    with tempfile.TemporaryDirectory() as directory:
        psctl = Psctl(Path(sys.argv[1]).resolve() / "psctl", Path(directory))
        (psctl.directory / "job.toml").write_text(JOB)
        write_rows(psctl.directory / "train", PASSES * PASS_ROWS, seed=1)
        write_rows(psctl.directory / "test", 1500, seed=2)
        for check in (check_tensorboard, check_parquet, check_metrics):
            for title, difference, tolerance in check(psctl):
                agrees = difference <= tolerance
                print(f"{title:40} {difference:.1e} {'ok' if agrees else 'DISAGREES'}")
                failed |= not agrees
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
