"""Prints the accuracy tables of man/psctl-performance.7.md, and what other tools score.

Run it through `./setup.sh scores`.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import next_item
import peer_scores

ROOT = Path(__file__).resolve().parent.parent.parent
PSCTL = str(ROOT / "build/psctl")
SETS = ["criteo", "avazu", "movielens"]
LABELS = {"census": "high_income", "criteo": "1", "avazu": "click", "movielens": "liked"}
TYPES = ["lr", "fm", "ffm", "dnn", "wide_deep", "deepfm", "dcn_v2", "dlrm", "autoint", "finalmlp"]
TYPES += ["mmoe", "ple"]
SEQUENCE_TYPES = ["din", "bst"]
JOB_SEEDS = 5
JOIN = "name='join', trains='dense', counts=true, data_norm=true"
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none"
CELLS = "{auc:.4f} | {logloss:.4f} | {copc:.2f}"


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def part(folder: Path, name: str) -> Path:
    return next(folder.glob(f"{name}.*")).resolve()


def train(job: Path, output: str, settings: Iterable[str], ranks: int = 1) -> None:
    launcher = [*MPIRUN.split(), "-np", str(ranks)] if ranks > 1 else []
    flags = [word for setting in settings for word in ("--set", setting)]
    run(*launcher, PSCTL, "train", job, "--output", output, *flags)


def score(
    job: Path, folder: Path, *settings: str, ranks: int = 1, seeds: int = 3
) -> dict[str, float]:
    """Trains on the folder's training rows. Only `psctl eval` sees its test rows."""
    reports = []
    for seed in range(1, seeds + 1):
        common = [f"data.train={part(folder, 'train')}", "data.eval=[]", f"seed={seed}"]
        with tempfile.TemporaryDirectory() as output:
            train(job, output, [*common, *settings], ranks)
            lines = run(PSCTL, "eval", output, part(folder, "test"), "--json").splitlines()
            reports.append(json.loads(lines[0]))
    keys = ("auc", "logloss", "copc")
    return {key: statistics.mean(report[key] for report in reports) for key in keys}


def rank_next_items(rows: Path, *settings: str) -> str:
    with tempfile.TemporaryDirectory() as output:
        train(config("next-item"), output, [f"data.train={rows / 'train.csv'}", *settings])
        scores = run(PSCTL, "predict", output, rows / "test.csv").splitlines()
    return "{:.4f} | {:.4f}".format(*next_item.score([float(line) for line in scores]))


def print_row(name: str, cells: Iterable[float | str]) -> None:
    texts = [cell if isinstance(cell, str) else f"{cell:.4f}" for cell in cells]
    print(f"| {name} | {' | '.join(texts)} |", flush=True)


def config(name: str) -> Path:
    return ROOT / "configs" / f"{name}.toml"


def print_types(data: Path, scratch: Path) -> None:
    next_item.write_rows(data / "amazon/beauty.txt.gz", scratch)
    for kind in [*TYPES, *SEQUENCE_TYPES]:
        settings = ["tables={}", "train={}", f"phases=[{{model.type='{kind}'}}]"]
        aucs: list[float | str] = ["-"] * len(LABELS)
        if kind in TYPES:
            census = score(
                config("census"),
                data / "census",
                *settings,
                "heads=[{label='high_income'}]",
                seeds=1,
            )
            aucs = [census["auc"], *(score(config(s), data / s, *settings)["auc"] for s in SETS)]
        print_row(f"`{kind}`", [*aucs, rank_next_items(scratch, *settings, "tables.ids.dim=32")])
    jobs = [score(config(name), data / name, seeds=JOB_SEEDS)["auc"] for name in LABELS]
    print_row("The jobs in `configs`", [*jobs, rank_next_items(scratch)])
    for tool, auc_of in peer_scores.TOOLS.items():
        print_row(tool, [*(auc_of(name, data / name) for name in LABELS), "-", "-"])


def print_init(data: Path, scratch: Path) -> None:
    for name, label in LABELS.items():
        job = scratch / f"{name}.toml"
        run(PSCTL, "init", part(data / name, "train"), "--label", label, "--to", job)
        print_row(name, [CELLS.format(**score(job, data / name))])


def print_modes(data: Path) -> None:
    for ranks, mode in ((1, "sync"), (3, "sync"), (3, "async"), (3, "geo")):
        settings = "train.workers=1", f"train.mode={mode}"
        aucs = [score(config(name), data / name, *settings, ranks=ranks)["auc"] for name in SETS]
        print_row(f"{ranks} | {mode}", aucs)


def print_two_phases(data: Path) -> None:
    for kind in ("lr", "dnn", "deepfm"):
        model = f"model={{type='{kind}'}}"
        settings = (
            "tables={}",
            "train={}",
            f"phases=[{{{JOIN}, {model}}}, {{name='update', {model}}}]",
        )
        print_row(
            f"`{kind}`", [score(config(name), data / name, *settings)["auc"] for name in SETS]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a folder with SET/train.*, SET/test.* and amazon/beauty.txt.gz"
    )
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        print_types(data, Path(scratch))
        print()
        print_init(data, Path(scratch))
    print()
    print_modes(data)
    print()
    print_two_phases(data)


if __name__ == "__main__":
    main()
