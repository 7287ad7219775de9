"""Runs psctl and its peers in turn, on the same rows and cores, and ends with a table of the goals.

psctl is timed as a whole process: start-up, parsing, TCP and the final checkpoint. Each peer's
script says how much less of it is timed. A goal is met if the ratio of the medians reaches it, and
no AUC is more than 0.003 below the peer's. If something cannot run, the rest goes on, and the exit
status is 1.
"""

import argparse
import statistics
import sys
import tempfile
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from contenders import BUILD, HERE, Bench, Failure, Measurement

AUC_MARGIN = 0.003
LOAD_GOAL = 0.5

DNN = "ctr-dnn.toml"
NARROW = "phases.train.model.hidden=[64, 32]"
DCN = 'phases.train.model={type = "dcn_v2", cross_layers = 2, hidden = [64, 32]}'
ONE_WORKER = "train.workers=1"
SPLIT = [ONE_WORKER, "train.mode=collective", "tables.ids.placement=split"]
REPLICATED = [ONE_WORKER, "train.mode=collective", "tables.ids.placement=replicated"]
PEER_WIDE = ["--hidden", "400", "400", "400"]
PEER_NARROW = ["--hidden", "64", "32"]
PASS_ROWS = str(tomllib.loads((HERE / "two-phase.toml").read_text())["train"]["pass_rows"])

RUNS: dict[str, Callable[[Bench], Measurement]] = {
    "psctl wide": lambda b: b.psctl(DNN),
    "psctl wide, one core": lambda b: b.psctl(DNN, ONE_WORKER, cores=1),
    "psctl wide, bf16": lambda b: b.psctl(DNN, "train.precision=bf16"),
    "psctl wide, SiLU": lambda b: b.psctl(DNN, "phases.train.model.activation=silu"),
    "psctl narrow": lambda b: b.psctl(DNN, NARROW),
    "psctl narrow, no [train]": lambda b: b.psctl(DNN, NARROW, "train={}"),
    "psctl narrow, Parquet": lambda b: b.psctl(DNN, NARROW, parquet=True),
    "psctl narrow, 10 times the rows": lambda b: b.psctl(DNN, NARROW, times=10),
    "psctl lr": lambda b: b.psctl("lr.toml"),
    "psctl dcn_v2": lambda b: b.psctl(DNN, DCN),
    "psctl din": lambda b: b.psctl("din.toml", layout="histories"),
    "psctl mmoe": lambda b: b.psctl("mmoe.toml", layout="purchases"),
    "psctl join/update": lambda b: b.psctl("two-phase.toml"),
    "psctl predict": lambda b: b.predict(DNN, NARROW, cores=2),
    "psctl predict, one core": lambda b: b.predict(DNN, NARROW, cores=1),
    "psctl wide, split": lambda b: b.psctl(DNN, *SPLIT, ranks=2),
    "psctl wide, replicated": lambda b: b.psctl(DNN, *REPLICATED, ranks=2),
    "psctl narrow, split": lambda b: b.psctl(DNN, NARROW, *SPLIT, ranks=2),
    "psctl narrow, replicated": lambda b: b.psctl(DNN, NARROW, *REPLICATED, ranks=2),
    "products alone": lambda b: b.products("273", "400", "400", "400", "1"),
    "PyTorch wide": lambda b: b.torch(*PEER_WIDE),
    "PyTorch wide, on MKL": lambda b: b.torch(*PEER_WIDE, onednn=False),
    "PyTorch wide, bf16": lambda b: b.torch(*PEER_WIDE, "--bf16"),
    "PyTorch narrow": lambda b: b.torch(*PEER_NARROW),
    "PyTorch dcn_v2": lambda b: b.torch("--net", "dcn_v2"),
    "PyTorch din": lambda b: b.torch("--net", "din", layout="histories"),
    "PyTorch mmoe": lambda b: b.torch("--net", "mmoe", layout="purchases"),
    "PyTorch wide, DDP": lambda b: b.torch(*PEER_WIDE, "--ranks", "2"),
    "PyTorch narrow, DDP": lambda b: b.torch(*PEER_NARROW, "--ranks", "2"),
    "Paddle wide": lambda b: b.peer("paddle", *PEER_WIDE),
    "Paddle narrow": lambda b: b.peer("paddle", *PEER_NARROW),
    "Paddle join/update": lambda b: b.peer("paddle", *PEER_NARROW, "--pass-rows", PASS_ROWS),
    "Vowpal Wabbit": lambda b: b.peer("vw"),
}


class Pair(NamedTuple):
    run: str
    peer: str
    goal: float  # The least ratio of their speeds, or with `of_time` the most of their times.
    of_time: bool = False


MAIN_GROUPS = {
    "wide": [
        Pair("psctl wide", "PyTorch wide", 2.3),
        Pair("psctl wide", "PyTorch wide, on MKL", 2.3),  # What most users of PyTorch get.
    ],
    "bf16": [Pair("psctl wide, bf16", "PyTorch wide, bf16", 1.9)],
    "narrow": [Pair("psctl narrow", "PyTorch narrow", 2.5)],
    "silu": [Pair("psctl wide, SiLU", "products alone", 0.75)],
    "lr": [Pair("psctl lr", "Vowpal Wabbit", 3.5)],
    **{net: [Pair(f"psctl {net}", f"PyTorch {net}", 2.5)] for net in ["dcn_v2", "din", "mmoe"]},
    "phases": [Pair("psctl join/update", "Paddle join/update", 4)],
    "defaults": [Pair("psctl narrow, no [train]", "psctl narrow", 1.25, of_time=True)],
    "parquet": [Pair("psctl narrow, Parquet", "psctl narrow", 1)],
    "predict": [Pair("psctl predict", "psctl predict, one core", 1.8)],
    "table": [],  # bench_table repeats and compares by itself.
}
# These take about as long again, so they run only on request.
GROUPS = MAIN_GROUPS | {
    "paddle": [Pair(f"psctl {net}", f"Paddle {net}", 3) for net in ["wide", "narrow"]],
    "cores": [Pair("psctl wide", "psctl wide, one core", 1.8)],
    "rows": [Pair("psctl narrow, 10 times the rows", "psctl narrow", 1.2, of_time=True)],
    "ranks": [
        Pair(f"psctl {net}, {placement}", f"PyTorch {net}, DDP", 1.5)
        for net in ["wide", "narrow"]
        for placement in ["split", "replicated"]
    ],
}


class Outcome(NamedTuple):
    """A line of the final table."""

    work: str
    against: str
    ratio: str = ""
    goal: str = ""
    auc: str = ""
    peer_auc: str = ""
    met: str = "not run"


def median(runs: list[Measurement]) -> Measurement:
    others = [run.other_bytes for run in runs if run.other_bytes is not None]
    return Measurement(
        statistics.median(run.speed for run in runs),
        tuple(map(statistics.median, zip(*(run.aucs for run in runs), strict=True))),
        statistics.median(others) if others else None,
        runs[0].way,
    )


def measure(bench: Bench, pairs: list[Pair], repeats: int) -> dict[str, Measurement]:
    """Returns the medians of the runs that did not fail."""
    results: dict[str, list[Measurement]] = {n: [] for pair in pairs for n in (pair.run, pair.peer)}
    for repeat in range(repeats):
        for name in list(results):
            # A peer is worth running only while there is something to compare it with.
            if not any(name in (pair.run, pair.peer) and pair.run in results for pair in pairs):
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
    print(flush=True)
    return medians


def judge(pair: Pair, medians: dict[str, Measurement]) -> Outcome:
    if pair.run not in medians or pair.peer not in medians:
        return Outcome(pair.run, pair.peer)
    run, peer = medians[pair.run], medians[pair.peer]
    ratio = peer.speed / run.speed if pair.of_time else run.speed / peer.speed
    missed = []
    if ratio > pair.goal if pair.of_time else ratio < pair.goal:
        missed.append("speed")
    if any(own < other - AUC_MARGIN for own, other in zip(run.aucs, peer.aucs, strict=False)):
        missed.append("AUC")
    return Outcome(
        pair.run,
        f"{pair.peer} ({peer.way})" if peer.way else pair.peer,
        f"{ratio:.2f}",
        f"time <= {pair.goal:g}" if pair.of_time else f"{pair.goal:g}",
        " ".join(f"{auc:.4f}" for auc in run.aucs),
        " ".join(f"{auc:.4f}" for auc in peer.aucs),
        f"no: {' and '.join(missed)}" if missed else "yes",
    )


def judge_loads(bench: Bench, repeats: int) -> list[Outcome]:
    work, against = "loading a table", "reading the disk"
    try:
        loads = bench.table(repeats)
    except Failure as failure:
        print(f"bench_table cannot run: {failure}\n")
        return [Outcome(work, against)]
    outcomes = []
    for rows, ratio in loads.items():
        met = "yes" if ratio >= LOAD_GOAL else "no: speed"
        outcomes.append(Outcome(f"{work} {rows}", against, f"{ratio:.2f}", f"{LOAD_GOAL}", met=met))
    return outcomes


def print_table(outcomes: list[Outcome]) -> None:
    lines = [Outcome("Work", "Against", "Ratio", "Goal", "AUC", "Peer's AUC", "Met"), *outcomes]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    extras = ", ".join(group for group in GROUPS if group not in MAIN_GROUPS)
    parser.add_argument(
        "--only", nargs="+", choices=GROUPS, default=MAIN_GROUPS, help=f"default: all but {extras}"
    )
    parser.add_argument("--all", dest="only", action="store_const", const=GROUPS, help="those too")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--tuning", action="store_true", help="score other rows than the test's")
    parser.add_argument("--folder", type=Path, help="keep the generated and converted data here")
    parser.add_argument("--psctl", type=Path, default=BUILD / "psctl", help="the binary to measure")
    args = parser.parse_args()
    pairs = [pair for group in args.only for pair in GROUPS[group]]
    with tempfile.TemporaryDirectory(dir=BUILD) as temporary:
        folder = (args.folder or Path(temporary)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        bench = Bench(args.psctl.absolute(), folder, args.rows, 3 if args.tuning else 2)
        medians = measure(bench, pairs, args.repeats)
        outcomes = [judge(pair, medians) for pair in pairs]
        if "table" in args.only:
            outcomes += judge_loads(bench, args.repeats)
    print_table(outcomes)
    return int(any(not outcome.ratio for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
