"""Runs psctl and its peers in turn, on the same rows and cores, and prints ratios beside AUCs.

psctl is timed as a whole process: start-up, parsing, TCP and the final checkpoint. Each peer's
script says how much less of it is timed. One that cannot run is reported, and the others go on.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from contenders import BUILD, Bench, Failure, Measurement, execute

DNN = "ctr-dnn.toml"
NARROW = "phases.train.model.hidden=[64, 32]"
PEER_NARROW = ["--hidden", "64", "32"]
SPLIT = ["train.mode=collective", "tables.ids.placement=split"]
REPLICATED = ["train.mode=collective", "tables.ids.placement=replicated"]

RUNS: dict[str, Callable[[Bench], Measurement]] = {
    "psctl wide": lambda b: b.psctl(DNN),
    "psctl wide, one core": lambda b: b.psctl(DNN, cores=1),
    "psctl bf16": lambda b: b.psctl(DNN, "train.precision=bf16"),
    "psctl narrow": lambda b: b.psctl(DNN, NARROW),
    "psctl narrow, 10 times the rows": lambda b: b.psctl(DNN, NARROW, times=10),
    "psctl narrow, two phases": lambda b: b.psctl("two-phase.toml"),
    "psctl lr": lambda b: b.psctl("lr.toml"),
    "psctl wide, split": lambda b: b.psctl(DNN, *SPLIT, ranks=2),
    "psctl wide, replicated": lambda b: b.psctl(DNN, *REPLICATED, ranks=2),
    "psctl narrow, split": lambda b: b.psctl(DNN, NARROW, *SPLIT, ranks=2),
    "psctl narrow, replicated": lambda b: b.psctl(DNN, NARROW, *REPLICATED, ranks=2),
    "products alone": lambda b: b.products("273", "400", "400", "400", "1"),
    "PyTorch wide": lambda b: b.peer("torch"),
    "PyTorch bf16": lambda b: b.peer("torch", "--bf16"),
    "PyTorch narrow": lambda b: b.peer("torch", *PEER_NARROW),
    "PyTorch wide, DDP": lambda b: b.peer("torch", "--ranks", "2"),
    "PyTorch narrow, DDP": lambda b: b.peer("torch", "--ranks", "2", *PEER_NARROW),
    "Paddle wide": lambda b: b.peer("paddle"),
    "Paddle narrow": lambda b: b.peer("paddle", *PEER_NARROW),
    "Vowpal Wabbit": lambda b: b.peer("vw"),
}

# Each pair is a run, and the one that it is compared with.
GROUPS = {
    "wide": [("psctl wide", "PyTorch wide"), ("psctl wide", "products alone")],
    "bf16": [("psctl bf16", "PyTorch bf16")],
    "narrow": [("psctl narrow", "PyTorch narrow")],
    "paddle": [("psctl wide", "Paddle wide"), ("psctl narrow", "Paddle narrow")],
    "lr": [("psctl lr", "Vowpal Wabbit")],
    "phases": [("psctl narrow, two phases", "psctl narrow")],
    "cores": [("psctl wide", "psctl wide, one core")],
    "rows": [("psctl narrow, 10 times the rows", "psctl narrow")],
    "ranks": [
        (f"psctl {net}, {placement}", f"PyTorch {net}, DDP")
        for net in ["wide", "narrow"]
        for placement in ["split", "replicated"]
    ],
}


def median(runs: list[Measurement]) -> Measurement:
    columns = zip(*runs, strict=True)
    speed, auc, other = (
        None if None in column else statistics.median(column) for column in columns
    )
    return Measurement(speed or 0, auc, other)


def compare(bench: Bench, pairs: list[tuple[str, str]], repeats: int) -> None:
    results: dict[str, list[Measurement]] = {name: [] for pair in pairs for name in pair}
    for repeat in range(repeats):
        for name in list(results):
            # A peer is worth running only while there is something to compare it with.
            if not any(name in pair and pair[0] in results for pair in pairs):
                del results[name]
                continue
            try:
                results[name].append(RUNS[name](bench))
                print(f"run {repeat + 1}  {name:32}{results[name][-1]}", flush=True)
            except Failure as failure:
                print(f"run {repeat + 1}  {name} cannot run: {failure}", flush=True)
                del results[name]

    medians = {name: median(runs) for name, runs in results.items()}
    print()
    for name, measurement in medians.items():
        print(f"median {name:32}{measurement}")
    print()
    for first, second in pairs:
        if first in medians and second in medians:
            print(f"{first} / {second}: {medians[first].against(medians[second])}")


def main() -> None:
    groups = [*GROUPS, "table"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--tuning", action="store_true", help="score other rows than the test's")
    args = parser.parse_args()
    pairs = [pair for group in args.only for pair in GROUPS.get(group, [])]
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        compare(Bench(Path(folder), args.rows, 3 if args.tuning else 2), pairs, args.repeats)
        if "table" in args.only:
            print(execute(BUILD / "tests/bench_table", folder, str(args.repeats))[0])


if __name__ == "__main__":
    main()
