"""Compares /rank with /predict on the same candidates, through HTTP.

    python3 tests/bench/ranking.py build

The models are configs/next-item.toml with each type at its default settings, and as it is written.
The server has one core, and the client another. Times are medians of rounds that take turns.
"""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from prediction_server import Client, output_of, serving

JOB = Path(__file__).resolve().parents[2] / "configs/next-item.toml"
AS_WRITTEN = "next-item"
ITEMS = 12_000
USERS = 20  # Each has a request of each kind.
TOLERANCE = 1e-5


class Times(NamedTuple):
    """Of one request, in milliseconds."""

    latency: float
    processor: float  # The server's.


def draw_items(draw: random.Random, count: int) -> list[str]:
    return [str(item) for item in draw.sample(range(ITEMS), count)]


def write_purchases(path: Path, draw: random.Random) -> None:
    """Users buy items with numbers near those of their earlier ones, so the scores differ."""
    with open(path, "w") as file:
        file.write("bought,item,history\n")
        for _ in range(20_000):
            taste, bought = draw.randrange(ITEMS), draw.randrange(2)
            near = [str((taste + draw.randrange(100)) % ITEMS) for _ in range(draw.randint(2, 20))]
            item = near[0] if bought else draw.randrange(ITEMS)
            file.write(f"{bought},{item},{'|'.join(near[1:])}\n")


def make_bodies(
    draw: random.Random, length: int, candidates: int, top_k: int | None
) -> dict[str, list[bytes]]:
    bodies: dict[str, list[bytes]] = {"/predict": [], "/rank": []}
    for _ in range(USERS):
        shared = {"history": "|".join(draw_items(draw, length))}
        own = [{"item": item} for item in draw_items(draw, candidates)]
        bodies["/predict"].append(json.dumps({"rows": [shared | row for row in own]}).encode())
        request = {"shared": shared, "candidates": own, "top_k": top_k}
        bodies["/rank"].append(json.dumps(request).encode())
    return bodies


def largest_difference(client: Client, bodies: dict[str, list[bytes]]) -> float:
    largest = 0.0
    for rows, candidates in zip(bodies["/predict"], bodies["/rank"], strict=True):
        whole = json.loads(client.ask("POST /predict", rows))["scores"]
        ranked = json.loads(client.ask("POST /rank", candidates))
        assert len(set(ranked["indices"])) == (json.loads(candidates)["top_k"] or len(whole))
        assert max(whole) - min(whole) > 1000 * TOLERANCE, "the scores are too alike to compare"
        for index, score in zip(ranked["indices"], ranked["scores"], strict=True):
            largest = max(largest, abs(score - whole[index]))
    return largest


def time_round(client: Client, route: str, bodies: list[bytes]) -> Times:
    latencies, before = [], client.server_seconds()
    for body in bodies * 3:
        started = time.perf_counter()
        client.ask(f"POST {route}", body)
        latencies.append(time.perf_counter() - started)
    seconds = (client.server_seconds() - before) / len(latencies)
    return Times(1000 * statistics.median(latencies), 1000 * seconds)


def compare(client: Client, bodies: dict[str, list[bytes]], rounds: int) -> str:
    difference = largest_difference(client, bodies)
    if difference > TOLERANCE:
        sys.exit(f"the scores of /rank and /predict differ by {difference}")
    times = [[time_round(client, *way) for way in bodies.items()] for _ in range(rounds)]
    cells = []
    for field in range(len(Times._fields)):
        whole, ranked = (statistics.median(each[way][field] for each in times) for way in (0, 1))
        cells.append(f"{whole:8.2f} {ranked:6.2f} {ranked / whole:5.2f}")
    return f"{'   '.join(cells)}   {difference:10.0e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--models", nargs="+", default=["din", AS_WRITTEN, "bst"])
    parser.add_argument("--lengths", nargs="+", type=int, default=[5, 10, 20, 50])
    parser.add_argument("--candidates", type=int, default=500)
    parser.add_argument("--top-k", type=int, help="the default is to return all")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    psctl = args.build / "psctl"
    scoring_core, client_core = sorted(os.sched_getaffinity(0))[:2]
    draw = random.Random(1)

    print(f"{'':17} {'latency, ms':>21}   {'processor time, ms':>21}")
    print("model     history" + " /predict  /rank ratio  " * 2 + " difference")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_purchases(folder / "train.csv", draw)
        for model in args.models:
            flags = [f"--set=data.train={folder}/train.csv", "--set=train.epochs=4"]
            flags.append(f"--set=features.1.max_length={max(50, *args.lengths)}")
            if model != AS_WRITTEN:
                flags.append(f"--set=phases.0.model={{type='{model}'}}")
            os.sched_setaffinity(0, {scoring_core})
            output_of(psctl, "train", JOB, "--output", folder / model, *flags)
            with serving(psctl, folder / model) as client:
                os.sched_setaffinity(0, {client_core})
                for length in args.lengths:
                    bodies = make_bodies(draw, length, args.candidates, args.top_k)
                    print(f"{model:9} {length:7} {compare(client, bodies, args.rounds)}")


if __name__ == "__main__":
    main()
