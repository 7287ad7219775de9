"""Prints the accuracy tables of man/psctl-performance.7.md, as means of three seeds."""

import argparse
import csv
import gzip
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
PSCTL = str(ROOT / "build/psctl")
SETS = ["criteo", "avazu", "movielens"]
LABELS = {"census": "high_income", "criteo": "1", "avazu": "click", "movielens": "liked"}
TYPES = ["lr", "fm", "dnn", "wide_deep", "deepfm", "dcn_v2", "dlrm"]
CENSUS_NUMBERS = [
    "age",
    "wage_per_hour",
    "capital_gains",
    "capital_losses",
    "dividends",
    "employer_size",
    "weeks_worked",
]
JOIN = "name='join', trains='dense', counts=true, data_norm=true"
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none"
CELLS = "{auc:.4f} | {logloss:.4f} | {copc:.2f}"


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def part(folder: Path, name: str) -> Path:
    return next(folder.glob(f"{name}.*")).resolve()


def score(job: Path, folder: Path, *settings: str, ranks: int = 1) -> dict[str, float]:
    """Trains on the folder's training rows. Only `psctl eval` sees its test rows."""
    launcher = [*MPIRUN.split(), "-np", str(ranks)] if ranks > 1 else []
    reports = []
    for seed in (1, 2, 3):
        common = [f"data.train={part(folder, 'train')}", "data.eval=[]", f"seed={seed}"]
        flags = [word for setting in [*common, *settings] for word in ("--set", setting)]
        with tempfile.TemporaryDirectory() as output:
            run(*launcher, PSCTL, "train", job, "--output", output, *flags)
            reports.append(json.loads(run(PSCTL, "eval", output, part(folder, "test"), "--json")))
    keys = ("auc", "logloss", "copc")
    return {key: statistics.mean(report[key] for report in reports) for key in keys}


def config(name: str) -> Path:
    return ROOT / "configs" / f"{name}.toml"


def print_jobs(data: Path, scratch: Path) -> None:
    for name, label in LABELS.items():
        job = scratch / f"{name}.toml"
        run(PSCTL, "init", part(data / name, "train"), "--label", label, "--to", job)
        print(f"| {name} | `psctl init` | {CELLS.format(**score(job, data / name))} |", flush=True)
        if name in SETS:
            cells = CELLS.format(**score(config(name), data / name))
            print(f"| | `configs/{name}.toml` | {cells} |", flush=True)


def print_census(data: Path, scratch: Path) -> None:
    with gzip.open(part(data / "census", "train"), "rt") as file:
        columns = next(csv.reader(file))
    ids = [c for c in columns if c not in [*CENSUS_NUMBERS, "high_income", "never_married"]]
    job = scratch / "defaults.toml"
    job.write_text(
        f"data.label = 'high_income'\nfeatures = [{{columns = {CENSUS_NUMBERS}, kind = 'dense'}},"
        f" {{columns = {ids}, kind = 'sparse'}}]\n"
    )
    for kind in TYPES:
        scores = score(job, data / "census", f"phases=[{{model.type='{kind}'}}]")
        print(f"| `{kind}` | {CELLS.format(**scores)} |", flush=True)


def print_modes(data: Path) -> None:
    for ranks, mode in ((1, "sync"), (3, "sync"), (3, "async"), (3, "geo")):
        settings = "train.workers=1", f"train.mode={mode}"
        aucs = [score(config(name), data / name, *settings, ranks=ranks)["auc"] for name in SETS]
        print(f"| {ranks} | {mode} | {' | '.join(f'{auc:.4f}' for auc in aucs)} |", flush=True)


def print_types(data: Path) -> None:
    for kind in TYPES:
        model = f"model={{type='{kind}'}}"
        layouts = [f"{{name='train', {model}}}", f"{{{JOIN}, {model}}}, {{name='update', {model}}}"]
        aucs = [
            score(config(name), data / name, "tables={}", "train={}", f"phases=[{phases}]")["auc"]
            for name in SETS
            for phases in layouts
        ]
        print(f"| `{kind}` | {' | '.join(f'{auc:.4f}' for auc in aucs)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with SET/train.* and SET/test.*")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        print_jobs(data, Path(scratch))
        print()
        print_census(data, Path(scratch))
    print()
    print_modes(data)
    print()
    print_types(data)


if __name__ == "__main__":
    main()
