"""Trains the same model with psctl and with PyTorch, in turn, and prints speed beside AUC.

psctl is timed as a whole process: start-up, parsing, TCP and the final checkpoint. PyTorch is timed
on its training loop alone.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from sklearn.metrics import roc_auc_score

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build"


class Measurement(NamedTuple):
    rows_per_second: float
    auc: float

    def __str__(self) -> str:
        return f"{self.rows_per_second:8.0f} rows/s, AUC {self.auc:.4f}"


def output_of(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result.stdout


def run_psctl(args: argparse.Namespace, folder: Path) -> Measurement:
    psctl, run, model = BUILD / "psctl", folder / "run", folder / "model"
    settings = [f"data.train={folder / 'train.tsv'}", f"phases.train.model.hidden={args.hidden}"]
    flags = [word for setting in settings for word in ("--set", setting)]
    started = time.perf_counter()
    output_of(psctl, "train", args.job, "--output", run, "--restart", *flags)
    seconds = time.perf_counter() - started

    output_of(psctl, "export-model", run, "--to", model)
    test = folder / "test.tsv"
    scores = [float(line) for line in output_of(psctl, "predict", model, test).split()]
    labels = [line.startswith("1") for line in test.read_text().splitlines()]
    return Measurement(args.rows / seconds, roc_auc_score(labels, scores))


def run_pytorch(args: argparse.Namespace, folder: Path) -> Measurement:
    files = [folder / "train.tsv", folder / "test.tsv"]
    hidden = [str(width) for width in args.hidden]
    script = HERE / "torch_baseline.py"
    result = json.loads(output_of(sys.executable, script, *files, "--hidden", *hidden))
    return Measurement(result["examples_per_second"], result["auc"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", type=Path, default=HERE / "ctr-dnn.toml")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--hidden", type=int, nargs="+", default=[400, 400, 400])
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()

    runners = {"psctl": run_psctl, "PyTorch": run_pytorch}
    results: dict[str, list[Measurement]] = {name: [] for name in runners}
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        folder = Path(directory)
        for name, rows, seed in [("train.tsv", args.rows, 1), ("test.tsv", 100_000, 2)]:
            with (folder / name).open("w") as file:
                generate = [str(BUILD / "tests/clicklog"), str(rows), str(seed)]
                subprocess.run(generate, stdout=file, check=True)
        for repeat in range(args.repeats):
            for name, runner in runners.items():
                results[name].append(runner(args, folder))
                print(f"run {repeat + 1}  {name:8}{results[name][-1]}", flush=True)

    medians = {
        name: Measurement(
            statistics.median(run.rows_per_second for run in runs),
            statistics.median(run.auc for run in runs),
        )
        for name, runs in results.items()
    }
    for name, median in medians.items():
        print(f"median {name:8}{median}")
    ours, theirs = medians["psctl"], medians["PyTorch"]
    ratio = ours.rows_per_second / theirs.rows_per_second
    print(f"psctl is {ratio:.2f} times as fast, with AUC {ours.auc - theirs.auc:+.4f}")


if __name__ == "__main__":
    main()
