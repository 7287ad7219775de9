"""PaddlePaddle's parameter server in async mode, on Criteo-layout files. Prints one JSON line.

Only `train_from_dataset` is timed, with one server and one trainer. Its dataset reader gets files
that are already in its own format, one for each thread, so no Python runs on the clock.
"""

import argparse
import json
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from paddle_cluster import isolate, run_cluster

COUNTS, IDS, DIM, BATCH = 13, 26, 10, 1000


def read(path: Path) -> Iterator[tuple[int, list[float], list[int]]]:
    with path.open() as lines:
        for line in lines:
            cells = line.rstrip("\n").split("\t")
            counts = [math.log1p(float(cell or 0)) for cell in cells[1 : 1 + COUNTS]]
            slots = enumerate(cells[1 + COUNTS :], start=1)
            yield int(cells[0]), counts, [slot << 32 | int(id or "0", 16) for slot, id in slots]


def convert(path: Path, parts: int) -> list[Path]:
    """Deals the rows into files in Paddle's MultiSlot format, unless they are there already."""
    paths = [path.with_suffix(f".{part}-of-{parts}.slots") for part in range(parts)]
    if not paths[-1].exists():
        files = [path.open("w") for path in paths]
        for row, (label, counts, ids) in enumerate(read(path)):
            dense = " ".join(f"{count:.4g}" for count in counts)
            sparse = " ".join(str(id) for id in ids)
            files[row % parts].write(f"1 {label} {COUNTS} {dense} {IDS} {sparse}\n")
        for file in files:
            file.close()
    return paths


def make_net(hidden: list[int]) -> tuple[list[Any], Any]:
    import paddle

    label = paddle.static.data("label", [-1, 1], "float32")
    dense = paddle.static.data("dense", [-1, COUNTS], "float32")
    # One lookup for all slots is faster than one for each.
    ids = paddle.static.data("ids", [-1, IDS], "int64")
    table = paddle.ParamAttr(name="table")
    rows = paddle.static.nn.sparse_embedding(ids.reshape([-1, 1]), [1, DIM], param_attr=table)
    layer = paddle.concat([rows.reshape([-1, IDS * DIM]), dense], axis=1)
    for width in hidden:
        layer = paddle.static.nn.fc(layer, width, activation="relu")
    return [label, dense, ids], paddle.static.nn.fc(layer, 1)


def make_strategy() -> Any:
    from paddle.distributed import fleet

    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    table = strategy.sparse_table_configs.add(table_name="table", table_class="MemorySparseTable")
    table.shard_num = 4
    table.accessor.accessor_class = "SparseAccessor"
    table.accessor.embedx_threshold = 0
    for part in [table.accessor.embed_sgd_param, table.accessor.embedx_sgd_param]:
        part.name = "SparseAdaGradSGDRule"
        part.adagrad.learning_rate = 0.05
        part.adagrad.initial_range = 1e-3
    return strategy


def run_role(args: argparse.Namespace) -> None:
    import paddle
    from paddle.distributed import fleet

    paddle.enable_static()
    fleet.init()
    inputs, logit = make_net(args.hidden)
    loss = paddle.nn.functional.binary_cross_entropy_with_logits(logit, inputs[0])
    fleet.distributed_optimizer(paddle.optimizer.Adam(1e-3), make_strategy()).minimize(loss)
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        return
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    program = paddle.static.default_main_program()
    dataset = paddle.distributed.QueueDataset()
    dataset.init(batch_size=BATCH, thread_num=args.threads, use_var=inputs, pipe_command="cat")
    dataset.set_filelist([str(path) for path in convert(args.train, args.threads)])
    started = time.perf_counter()
    executor.train_from_dataset(program, dataset)
    fleet.fleet._runtime_handle._worker.client_flush()
    seconds = time.perf_counter() - started

    _, counts, ids = zip(*read(args.test), strict=True)
    feed = {"dense": np.array(counts, "float32"), "ids": np.array(ids, "int64")}
    (scores,) = executor.run(program._prune([logit]), feed=feed, fetch_list=[logit.name])
    args.result.write_text(json.dumps({"seconds": seconds, "scores": scores.ravel().tolist()}))
    fleet.stop_worker()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=os.path.abspath)
    parser.add_argument("test", type=os.path.abspath)
    parser.add_argument("--hidden", type=int, nargs="+", default=[400, 400, 400])
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    args.train, args.test = Path(args.train), Path(args.test)
    args.result = args.train.with_suffix(".paddle.json")
    if "TRAINING_ROLE" in os.environ:
        run_role(args)
        return
    isolate()
    convert(args.train, args.threads)
    os.environ.update(OMP_NUM_THREADS="1", FLAGS_pserver_push_sparse_merge_limit="32")
    run_cluster(sys.argv[1:], servers=1, first_port=20000, timeout=3600)
    print(args.result.read_text())


if __name__ == "__main__":
    main()
