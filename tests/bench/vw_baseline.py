"""Vowpal Wabbit's logistic regression on Criteo-layout files. Prints one JSON line.

It reads a file that is already in its own text format, with its own parser thread. The clock covers
that and saving the model, but not Python's start.
"""

import argparse
import json
import math
import time
from pathlib import Path

from vowpalwabbit import Workspace

COUNTS = 13


def convert(path: Path) -> Path:
    converted = path.with_suffix(".vw")
    if not converted.exists():
        unfinished = path.with_suffix(".unfinished")
        with path.open() as lines, unfinished.open("w") as out:
            for line in lines:
                label, *cells = line.rstrip("\n").split("\t")
                counts = enumerate(float(cell or 0) for cell in cells[:COUNTS])
                dense = " ".join(f"{i}:{math.log1p(count):.4g}" for i, count in counts if count)
                ids = " ".join(f"{chr(ord('a') + i)}{id}" for i, id in enumerate(cells[COUNTS:]))
                out.write(f"{1 if label == '1' else -1} |i {dense} |c {ids}\n")
        unfinished.rename(converted)
    return converted


def run(*arguments: str | Path) -> None:
    Workspace(arg_list=["--quiet", *(str(argument) for argument in arguments)]).finish()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    args = parser.parse_args()
    train, test = convert(args.train), convert(args.test)
    model, scores = train.with_suffix(".vw-model"), test.with_suffix(".vw-scores")
    started = time.perf_counter()
    run("-d", train, "--loss_function=logistic", "-b", "22", "-l", "0.3", "-f", model)
    seconds = time.perf_counter() - started
    run("-d", test, "--testonly", "-i", model, "-p", scores)
    print(json.dumps({"seconds": seconds, "scores": [*map(float, scores.read_text().split())]}))


if __name__ == "__main__":
    main()
