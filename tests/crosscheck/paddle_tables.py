"""Has Paddle's parameter server train and save small tables. Usage: paddle_tables.py OUT_DIR

Needs paddlepaddle 2.6.2 with protobuf 4, `unshare` and `ip`. Each case replaces OUT_DIR/CASE. Keys
and counts are the same on every run; weights are not, as Paddle's servers take no seed.
"""

import random
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paddle_cluster import isolate, run_cluster


@dataclass(frozen=True)
class Case:
    name: str
    accessor: str
    embed_rule: str
    embedx_rule: str
    servers: int = 1
    gzip: bool = False


NAIVE = "SparseNaiveSGDRule"
ADAGRAD = "SparseAdaGradSGDRule"
ADAGRAD_V2 = "SparseAdaGradV2SGDRule"
STD_ADAGRAD = "StdAdaGradSGDRule"
ADAM = "SparseAdamSGDRule"
SHARED_ADAM = "SparseSharedAdamSGDRule"
CASES = [
    Case("common-naive", "CtrCommonAccessor", NAIVE, NAIVE),
    Case("common-adagrad", "CtrCommonAccessor", ADAGRAD, ADAGRAD),
    Case("common-std_adagrad", "CtrCommonAccessor", STD_ADAGRAD, STD_ADAGRAD),
    Case("common-adam", "CtrCommonAccessor", ADAM, ADAM),
    Case("common-shared_adam", "CtrCommonAccessor", SHARED_ADAM, SHARED_ADAM),
    Case("sparse-adagrad", "SparseAccessor", ADAGRAD, ADAGRAD, servers=2, gzip=True),
    Case("double-adagrad", "CtrDoubleAccessor", ADAGRAD, ADAGRAD),
    Case("common-adagrad_v2", "CtrCommonAccessor", ADAGRAD_V2, ADAGRAD_V2),
    Case("common-mixed", "CtrCommonAccessor", ADAGRAD, ADAM),
]
EMBEDX_DIM = 3
EMBEDX_THRESHOLD = 2
SHARDS = 4
DAYS = 3
BATCHES_PER_DAY = 3
BATCH_ROWS = 6
SLOT_KEYS = {
    101: [1, 2, 3, 4, 5, 6, 7, 1000, 2**32 + 1, 2**53 + 1],
    102: [2**63 - 1, 2**63, 2**63 + 1, 2**64 - 2, *(10**19 + 7 * i for i in range(6))],
}
TIMEOUT_SECONDS = 120


def make_strategy(case: Case) -> Any:
    from paddle.distributed import fleet

    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    table = strategy.sparse_table_configs.add(table_name="ids", table_class="MemorySparseTable")
    table.shard_num = SHARDS
    table.accessor.accessor_class = case.accessor
    table.accessor.embedx_threshold = EMBEDX_THRESHOLD
    for part, rule in [
        (table.accessor.embed_sgd_param, case.embed_rule),
        (table.accessor.embedx_sgd_param, case.embedx_rule),
    ]:
        part.name = rule
        # Left unset, these would come from the dense optimizer and the table's initialiser.
        for settings, rate in [(part.naive, 0.05), (part.adagrad, 0.05), (part.adam, 0.001)]:
            settings.learning_rate = rate
            settings.initial_range = 1e-4
    return strategy


def make_loss(case: Case) -> Any:
    import paddle

    # Paddle makes a variable of its own named "show".
    show = paddle.static.data("shows", [-1, 1], "float32")
    click = paddle.static.data("clicks", [-1, 1], "float32")
    # Only SparseAccessor leaves the counts out of a pull. The others get theirs back through cvm.
    cvm = case.accessor != "SparseAccessor"
    inputs = []
    for slot in SLOT_KEYS:
        pulled = paddle.static.nn.sparse_embedding(
            paddle.static.data(str(slot), [-1, 1], "int64"),
            size=[1, EMBEDX_DIM + (3 if cvm else 1)],
            padding_idx=0,
            entry=None if cvm else paddle.distributed.ShowClickEntry("shows", "clicks"),
            param_attr=paddle.ParamAttr(name="ids"),
            slot=slot,
        )
        if cvm:
            counts = paddle.concat([show, click], axis=1)
            pulled = paddle.static.nn.continuous_value_model(pulled, counts, use_cvm=False)
        inputs.append(pulled)
    logit = paddle.static.nn.fc(paddle.concat(inputs, axis=1), 1)
    return paddle.nn.functional.binary_cross_entropy_with_logits(logit, click)


def train(out: Path) -> None:
    import numpy
    import paddle
    from paddle.distributed import fleet

    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    rng = random.Random(1)
    for day in range(DAYS):
        for _ in range(BATCHES_PER_DAY):
            feed: dict[str, Any] = {"shows": numpy.ones((BATCH_ROWS, 1), "float32")}
            clicks = [[rng.random() < 0.4] for _ in range(BATCH_ROWS)]
            feed["clicks"] = numpy.array(clicks, "float32")
            for slot, keys in SLOT_KEYS.items():
                # Each day draws on fewer keys, so that the others age.
                ids = [[key] for key in rng.choices(keys[2 * day :], k=BATCH_ROWS)]
                feed[str(slot)] = numpy.array(ids, "uint64").view("int64")
            executor.run(feed=feed)
            # Otherwise a dozen batches would be merged into one push.
            fleet.fleet._runtime_handle._worker.client_flush()
        # Only mode 3 ages rows. Each day's save replaces the one before.
        fleet.save_persistables(executor, str(out), mode=3)
    fleet.stop_worker()


def run_role(case: Case, out: Path) -> None:
    import paddle
    from paddle.distributed import fleet

    paddle.enable_static()
    paddle.seed(1)
    fleet.init()
    optimizer = fleet.distributed_optimizer(paddle.optimizer.Adam(0.01), make_strategy(case))
    optimizer.minimize(make_loss(case))
    if not fleet.is_server():
        train(out)
        return
    # Servers compress by default, and the strategy's compress_in_save never reaches them.
    builder = fleet.fleet._runtime_handle.ps_desc_builder
    describe = builder.build_server_desc
    sparse = "type: PS_SPARSE_TABLE"
    setting = f"{sparse} compress_in_save: {str(case.gzip).lower()}"
    builder.build_server_desc = lambda: describe().replace(sparse, setting)
    fleet.init_server()
    fleet.run_server()


def main() -> None:
    match sys.argv[1:]:
        case ["--role", name, out]:
            run_role(next(case for case in CASES if case.name == name), Path(out))
        case [out] if not out.startswith("-"):
            isolate()
            for index, case in enumerate(CASES):
                folder = Path(out).resolve() / case.name
                shutil.rmtree(folder, ignore_errors=True)
                arguments = ["--role", case.name, str(folder)]
                run_cluster(arguments, case.servers, 20000 + 10 * index, TIMEOUT_SECONDS)
                print(case.name, flush=True)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
