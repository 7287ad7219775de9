"""Times psctl predict on two cores against one, and training from Parquet against TSV.

Each figure is the median of the ratios of runs that were made in turn, as whole processes.
"""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from compare import DNN, NARROW
from contenders import BUILD, HERE, Bench, execute

# Writes the rows with pyarrow's defaults.
TO_PARQUET = """
import sys, pyarrow as pa, pyarrow.csv as csv, pyarrow.parquet as parquet
types = {"label": pa.int64()} | {f"I{i}": pa.int64() for i in range(1, 14)}
types |= {f"C{i}": pa.string() for i in range(1, 27)}
table = csv.read_csv(
    sys.argv[1],
    csv.ReadOptions(column_names=list(types)),
    csv.ParseOptions(delimiter="\\t"),
    csv.ConvertOptions(column_types=types, strings_can_be_null=True),
)
parquet.write_table(table, sys.argv[2])
"""


def train(rows: Path, run: Path, *settings: str) -> float:
    flags = [word for setting in (f"data.train={rows}", *settings) for word in ("--set", setting)]
    execute("rm", "-rf", run)
    return execute(BUILD / "psctl", "train", HERE / DNN, "--output", run, *flags)[1]


def predict(model: Path, rows: Path, cores: int) -> float:
    return execute(BUILD / "psctl", "predict", model, rows, cores=cores)[1]


def compare(name: str, first: Callable[[], float], second: Callable[[], float], runs: int) -> None:
    pairs = [(first(), second()) for _ in range(runs)]
    ratios = sorted(theirs / own for own, theirs in pairs)
    seconds = " and ".join(f"{statistics.median(each):.2f}" for each in zip(*pairs, strict=True))
    print(
        f"{name}: {statistics.median(ratios):.2f} times the rows a second"
        f" ({ratios[0]:.2f} to {ratios[-1]:.2f}), in {seconds} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        folder = Path(name)
        text = Bench(folder, args.rows, 2).generate(args.rows)
        parquet, run, model = folder / "rows.parquet", folder / "run", folder / "model"
        subprocess.run([BUILD / "pyarrow/bin/python", "-c", TO_PARQUET, text, parquet], check=True)
        formats = [partial(train, rows, run, NARROW) for rows in (parquet, text)]
        compare("narrow, from Parquet / from TSV", formats[0], formats[1], args.repeats)
        for net, settings in (("narrow", [NARROW]), ("wide", [])):
            train(text, run, *settings)
            execute(BUILD / "psctl", "export-model", run, "--to", model)
            for source in (model, run):
                two, one = (partial(predict, source, text, cores) for cores in (2, 1))
                compare(f"predict, {net} {source.name}, two cores / one", two, one, args.repeats)


if __name__ == "__main__":
    main()
