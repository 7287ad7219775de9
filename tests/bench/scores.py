"""Prints the accuracy tables of man/psctl-performance.7.md: test AUC, as a mean of five seeds."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
SETS = {"criteo": "tsv.gz", "avazu": "csv.gz", "movielens": "csv.gz"}
TYPES = ["lr", "fm", "dnn", "wide_deep", "deepfm", "dcn_v2"]
JOIN = "name='join', trains='dense', counts=true, data_norm=true"
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none"


def score(data: Path, name: str, *settings: str, ranks: int = 1) -> tuple[float, float]:
    files = [data / name / f"{part}.{SETS[name]}" for part in ("train", "test")]
    reports = []
    for seed in range(1, 6):
        common = [f"data.train={files[0]}", f"data.eval={files[1]}", f"seed={seed}"]
        flags = [word for setting in [*common, *settings] for word in ("--set", setting)]
        with tempfile.TemporaryDirectory() as run:
            job = ROOT / "configs" / f"{name}.toml"
            command = [str(ROOT / "build/psctl"), "train", str(job), "--output", run, *flags]
            if ranks > 1:
                command = [*MPIRUN.split(), "-np", str(ranks), *command]
            subprocess.run(command, check=True, capture_output=True)
            reports.append(json.loads(Path(run, "metrics.jsonl").read_text().splitlines()[-1]))
    auc, logloss = (
        statistics.mean(report[key] for report in reports) for key in ("auc", "logloss")
    )
    return auc, logloss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with SET/train.* and SET/test.*")
    data = parser.parse_args().data
    for name in SETS:
        print("| `configs/{}.toml` | {:.4f} | {:.4f} |".format(name, *score(data, name)))
    print()
    for ranks, mode in ((1, "sync"), (3, "sync"), (3, "async"), (3, "geo")):
        settings = "train.workers=1", f"train.mode={mode}"
        cells = [f"{score(data, name, *settings, ranks=ranks)[0]:.4f}" for name in SETS]
        print(f"| {ranks} | {mode} | {' | '.join(cells)} |", flush=True)
    print()
    for kind in TYPES:
        model = f"model={{type='{kind}'}}"
        layouts = [f"{{name='train', {model}}}", f"{{{JOIN}, {model}}}, {{name='update', {model}}}"]
        cells = [
            f"{score(data, name, 'tables={}', 'train={}', f'phases=[{phases}]')[0]:.4f}"
            for name in SETS
            for phases in layouts
        ]
        print(f"| `{kind}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
