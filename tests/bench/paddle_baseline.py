"""PaddlePaddle's parameter server in async mode, on Criteo-layout files. Prints one JSON line.

Only reading and training are timed, with one server and one trainer. Its dataset reader gets files
that are already in its own format, one for each thread, so no Python parses on the clock.

With --pass-rows, it trains the join and update phases of two-phase.toml in passes of that size, and
scores with the join net. Each phase reads the pass's files, since InMemoryDataset is no faster.
"""

import argparse
import itertools
import json
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from paddle_cluster import isolate, run_cluster

COUNTS, IDS, DIM, BATCH = 13, 26, 10, 1000
# By default a trainer merges a dozen batches into one push. With fewer, the join net scores better,
# at about the same speed. Paddle does not read these flags from the environment, and any flags
# replace its own, which are the last four.
TWO_PHASE_FLAGS = (
    "-pserver_push_dense_merge_limit=0 -pserver_push_sparse_merge_limit=2 "
    "-max_body_size=314217728 -bthread_concurrency=40 -socket_max_unwritten_bytes=2048000000 "
    "-max_connection_pool_size=1950"
)


def read(path: Path) -> Iterator[tuple[int, list[float], list[int]]]:
    with path.open() as lines:
        for line in lines:
            cells = line.rstrip("\n").split("\t")
            counts = [math.log1p(float(cell or 0)) for cell in cells[1 : 1 + COUNTS]]
            slots = enumerate(cells[1 + COUNTS :], start=1)
            yield int(cells[0]), counts, [slot << 32 | int(id or "0", 16) for slot, id in slots]


def multislot_line(label: int, counts: list[float], ids: list[int]) -> str:
    dense = " ".join(f"{count:.4g}" for count in counts)
    return f"1 {label} {COUNTS} {dense} {IDS} {' '.join(map(str, ids))}\n"


def convert(path: Path, pass_rows: int | None, parts: int) -> list[list[str]]:
    """Returns each pass's files in Paddle's MultiSlot format, and writes them if need be."""
    folder = path.with_suffix(f".slots-{pass_rows or 'all'}-{parts}")
    if not folder.exists():
        unfinished = Path(f"{folder}.unfinished")
        lines = itertools.starmap(multislot_line, read(path))
        for number in itertools.count():
            if not (rows := list(itertools.islice(lines, pass_rows))):
                break
            (place := unfinished / f"{number:06}").mkdir(parents=True, exist_ok=True)
            for part in range(parts):
                (place / str(part)).write_text("".join(rows[part::parts]))
        unfinished.rename(folder)
    return [[str(file) for file in place.iterdir()] for place in sorted(folder.iterdir())]


class Phase(NamedTuple):
    inputs: list[Any]
    logit: Any
    loss: Any
    startup: Any
    scope: Any


def make_phase(name: str, hidden: list[int]) -> Phase:
    """The name is "join", "update", or "train" for a lone phase, whose rows have no counts."""
    import paddle
    from paddle.static import nn

    startup = paddle.static.Program()
    with paddle.static.program_guard(paddle.static.Program(), startup):
        label = paddle.static.data("label", [-1, 1], "float32")
        dense = paddle.static.data("dense", [-1, COUNTS], "float32")
        # One lookup for all slots is faster than one for each.
        ids = paddle.static.data("ids", [-1, IDS], "int64")
        size = [1, DIM if name == "train" else 2 + DIM]
        table = paddle.ParamAttr(name="table")
        rows = nn.sparse_embedding(ids.reshape([-1, 1]), size, param_attr=table)
        if name != "train":
            # The gradient of cvm takes each id's show and click to the server. The join phase
            # pushes nothing, so any tensor of two columns will do there.
            counts = paddle.concat([paddle.ones_like(label), label], axis=1)
            if name == "update":
                counts = counts.tile([1, IDS]).reshape([-1, 2])
            counts.stop_gradient = True
            rows = nn.continuous_value_model(rows, counts, use_cvm=name == "join")
        layer = paddle.concat([rows.reshape([-1, IDS * rows.shape[1]]), dense], axis=1)
        if name == "join":
            layer.stop_gradient = True
            layer = nn.data_norm(layer, epsilon=1e-4)
        for width in hidden:
            layer = nn.fc(layer, width, activation="relu")
        logit = nn.fc(layer, 1)
        loss = paddle.nn.functional.binary_cross_entropy_with_logits(logit, label)
    return Phase([label, dense, ids], logit, loss, startup, paddle.static.Scope())


def make_strategy(two_phases: bool) -> Any:
    from paddle.distributed import fleet

    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    table = strategy.sparse_table_configs.add(table_name="table", table_class="MemorySparseTable")
    table.shard_num = 4
    table.accessor.accessor_class = "CtrCommonAccessor" if two_phases else "SparseAccessor"
    table.accessor.embedx_threshold = 0
    for part in [table.accessor.embed_sgd_param, table.accessor.embedx_sgd_param]:
        part.name = "SparseAdaGradSGDRule"
        # Paddle multiplies the gradients by the number of ids in the one lookup, not of rows, so
        # its rates do not compare with psctl's. The join net scores better with the lower one.
        part.adagrad.learning_rate = 0.01 if two_phases else 0.05
        part.adagrad.initial_range = 1e-3
    return strategy


def score(phase: Phase, executor: Any, runtime: Any, path: Path) -> Any:
    # The trainer's copy of the net lacks the last pushes.
    for table in runtime._send_ctx.values():
        names = [name.removesuffix("@GRAD") for name in table.origin_varnames()]
        if not table.is_sparse() and phase.scope.find_var(names[0]):
            runtime._worker.pull_dense_params(phase.scope, table.table_id(), names)
    _, counts, ids = zip(*read(path), strict=True)
    feed = {"dense": np.array(counts, "float32"), "ids": np.array(ids, "int64")}
    feed["label"] = np.zeros((len(ids), 1), "float32")  # cvm takes it, for its gradient.
    program = phase.loss.block.program._prune([phase.logit])
    return executor.run(program, feed, [phase.logit.name], scope=phase.scope)[0]


def run_role(args: argparse.Namespace) -> None:
    import paddle
    from paddle.distributed import fleet

    paddle.enable_static()
    fleet.init()
    two_phases = args.pass_rows is not None
    names = ["join", "update"] if two_phases else ["train"]
    phases = [make_phase(name, args.hidden) for name in names]
    startups = [phase.startup for phase in phases]  # Paddle replaces these with a trainer's.
    optimizer = fleet.distributed_optimizer(paddle.optimizer.Adam(1e-3), make_strategy(two_phases))
    optimizer.minimize([phase.loss for phase in phases], startups)
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        return
    executor, runtime = paddle.static.Executor(paddle.CPUPlace()), fleet.fleet._runtime_handle
    for phase, startup in zip(phases, startups, strict=True):
        executor.run(startup, scope=phase.scope)
    if two_phases:
        runtime.ps_desc_builder.ps_desc.init_gflags = TWO_PHASE_FLAGS
    fleet.init_worker([phase.scope for phase in phases])
    dataset, inputs = paddle.distributed.QueueDataset(), phases[0].inputs
    dataset.init(batch_size=BATCH, thread_num=args.threads, use_var=inputs, pipe_command="cat")
    passes = convert(args.train, args.pass_rows, args.threads)
    started = time.perf_counter()
    for files, phase in itertools.product(passes, phases):
        dataset.set_filelist(files)
        executor.train_from_dataset(phase.loss.block.program, dataset, phase.scope)
        runtime._worker.client_flush()
    seconds = time.perf_counter() - started

    scores = score(phases[0], executor, runtime, args.test).tolist()
    args.result.write_text(json.dumps({"seconds": seconds, "scores": scores}))
    fleet.stop_worker()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=os.path.abspath)
    parser.add_argument("test", type=os.path.abspath)
    parser.add_argument("--hidden", type=int, nargs="+", default=[64, 32])
    parser.add_argument("--pass-rows", type=int)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    args.train, args.test = Path(args.train), Path(args.test)
    args.result = args.train.with_suffix(".paddle.json")
    if "TRAINING_ROLE" in os.environ:
        run_role(args)
        return
    isolate()
    convert(args.train, args.pass_rows, args.threads)
    os.environ.update(OMP_NUM_THREADS="1")
    run_cluster(sys.argv[1:], servers=1, first_port=20000, timeout=3600)
    print(args.result.read_text())


if __name__ == "__main__":
    main()
