"""Holds counts and data_norm to Paddle's operators. Usage: paddle_operators.py BUILD_DIR

Needs what paddle_tables.py needs. There are two checks:

1. dump_step takes a batch through a net without hidden layers, whose logit and gradients show its
   input and that input's gradient. Paddle's sequence_pool, cvm and data_norm get the same numbers.
2. `psctl train` and Paddle's trainer and server keep data_norm's statistics for the same batches.

fused_seqpool_cvm cannot be run on a CPU. Paddle 2.6.2 says: "UnimplementedError: Unimplemented CPU
kernel for FusedSeqpoolCVMOp, only support GPU now."
"""

import json
import random
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy
from paddle_cluster import isolate, run_cluster
from paddle_report import Report

Json = dict[str, Any]

BATCH_ROWS = 64
STEPS = 20
EPSILON = 1e-4  # As PaddleRec's models set it. The default of Paddle's layer is 1e-5.
# A difference: Paddle's server forgets ten times as fast, whatever summary_decay_rate says.
PSCTL_DECAY = 0.9999999
PADDLE_DECAY = 0.999999
STATISTICS = ["batch_size", "batch_sum", "batch_square_sum"]
# The mean and deviation of each. A large mean shows what the squares are centred on, and nothing
# but epsilon adds to the squares of a column of zeros.
NUMBERS = {"small": (0.5, 0.1), "wide": (-3, 5), "far": (40, 2), "zero": (0, 0)}
SLOTS = ["user", "tags"]
TIMEOUT_SECONDS = 120


def make_numbers() -> Any:
    means, deviations = zip(*NUMBERS.values(), strict=True)
    shape = STEPS, BATCH_ROWS, len(NUMBERS)
    return numpy.random.RandomState(1).normal(means, deviations, shape).astype("float32")


def write_job(folder: Path, slots: list[str], counts: bool, data_norm: bool) -> Path:
    rng = random.Random(1)
    lines = [",".join(["click", *NUMBERS, *SLOTS])]
    for numbers in make_numbers().reshape(-1, len(NUMBERS)).tolist():
        # There may be no tags, or one tag twice.
        tags = "|".join(f"t{rng.randrange(6)}" for _ in range(rng.randrange(4)))
        cells = [int(rng.random() < 0.7), *numbers, f"u{rng.randrange(20)}", tags]
        lines.append(",".join(map(str, cells)))
    (folder / "rows.csv").write_text("\n".join(lines) + "\n")
    features = [f'{{columns = {list(NUMBERS)}, kind = "dense", transform = "none"}}']
    features += [f'{{columns = "{slot}", kind = "sparse", separator = "|"}}' for slot in slots]
    job = folder / "job.toml"
    job.write_text(f"""
        data = {{train = "rows.csv", label = "click"}}
        features = [{", ".join(features)}]
        checkpoint = {{every_passes = 1, keep = {STEPS}}}

        [[phases]]
        counts = {json.dumps(counts)}
        data_norm = {json.dumps(data_norm)}
        model = {{type = "dnn", hidden = []}}

        [train]
        mode = "sync"
        batch_size = {BATCH_ROWS}
        pass_rows = {BATCH_ROWS}
        shuffle = false
    """)
    return job


def paddle_step(dump: Json, counts: bool, data_norm: bool) -> Json:
    """Returns the logits, and the gradients of the summed loss, for the dump's batch."""
    import paddle

    feed: Json = {}

    def fed(name: str, values: Any, lengths: list[int] | None = None) -> Any:
        feed[name] = array = numpy.array(values, "float32")
        if lengths:
            feed[name] = paddle.base.create_lod_tensor(array, [lengths], paddle.CPUPlace())
        variable = paddle.static.data(name, [-1, array.shape[1]], lod_level=int(bool(lengths)))
        variable.stop_gradient = False
        return variable

    table = numpy.array(dump["tables"]["ids"]["rows"])
    labels = numpy.array(dump["labels"]["click"])[:, None]
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        own_counts = fed("counts", numpy.hstack([numpy.ones_like(labels), labels]))
        own_counts.stop_gradient = True
        positions, pulls, inputs = [], [], []
        for i, slot in enumerate(dump["slots"]):
            positions.append([position for row in slot["ids"] for position, _ in row])
            pulls.append(fed(f"slot{i}", table[positions[-1]], [len(row) for row in slot["ids"]]))
            pooled = paddle.static.nn.sequence_pool(pulls[-1], "sum")
            inputs.append(paddle.static.nn.continuous_value_model(pooled, own_counts, counts))
        x = paddle.concat([*inputs, fed("dense", dump["dense"])], axis=1)
        if data_norm:
            x = paddle.static.nn.data_norm(x, epsilon=EPSILON, name="norm")
        weights = fed("weights", dump["weights"]["output.weights"])
        logits = x @ weights + fed("bias", dump["weights"]["output.bias"])
        loss = paddle.nn.functional.binary_cross_entropy_with_logits(
            logits, fed("labels", labels), reduction="sum"
        )
        wanted = [logits, *paddle.static.gradients(loss, [weights, *pulls])]
    executor = paddle.static.Executor(paddle.CPUPlace())
    with paddle.static.scope_guard(paddle.static.Scope()):
        executor.run(startup)
        for name, values in zip(STATISTICS, dump["norms"].get("data_norm", []), strict=False):
            tensor = paddle.static.global_scope().find_var(f"norm.{name}").get_tensor()
            tensor.set(numpy.array(values, "float32"), paddle.CPUPlace())
        results = list(map(numpy.array, executor.run(main, feed, wanted, return_numpy=False)))
    # A server sums a key's occurrences. Their first two columns are counts, and not gradients.
    sums = numpy.zeros_like(table)
    for where, gradients in zip(positions, results[2:], strict=True):
        numpy.add.at(sums, where, gradients)
    return {"logits": results[0], "weights": results[1], "table": sums[:, 2:]}


def check_step(build: Path, folder: Path, counts: bool, data_norm: bool) -> bool:
    report = Report(f"cvm {'with' if counts else 'without'} counts" + ", data_norm" * data_norm)
    job = write_job(folder, SLOTS, counts, data_norm)
    dump = json.loads(subprocess.check_output([build / "tests/dump_step", job]))
    paddle = paddle_step(dump, counts, data_norm)
    report.compare("logits", paddle["logits"], dump["training_logits"])
    report.compare("net's gradient", paddle["weights"], dump["gradients"]["output.weights"])
    report.compare("table's gradient", paddle["table"], dump["tables"]["ids"]["gradients"])
    return report.finish()


def run_paddle_role(out: Path) -> None:
    """The trainer writes what each step adds, and the server's statistics before and after it."""
    import paddle
    from paddle.distributed import fleet

    paddle.enable_static()
    fleet.init()
    x = paddle.static.data("x", [-1, len(NUMBERS)], "float32")
    x.stop_gradient = False
    loss = paddle.static.nn.fc(paddle.static.nn.data_norm(x, epsilon=EPSILON, name="norm"), 1)
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    fleet.distributed_optimizer(paddle.optimizer.Adam(), strategy).minimize(loss.mean())
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        return
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    runtime, scope = fleet.fleet._runtime_handle, paddle.static.global_scope()
    names = [f"norm.{name}" for name in STATISTICS]
    table = next(part for part in runtime._send_ctx.values() if part.is_datanorm_table())
    stored = [name.removesuffix("@GRAD") for name in table.origin_varnames()]

    def pull() -> Any:
        runtime._worker.client_flush()
        runtime._worker.pull_dense_params(scope, table.table_id(), stored)
        return [numpy.array(scope.find_var(name).get_tensor()) for name in names]

    statistics, increments = [pull()], []
    for batch in make_numbers():
        increments.append(executor.run(feed={"x": batch}, fetch_list=[f"{n}@GRAD" for n in names]))
        statistics.append(pull())
    numpy.savez(out, statistics=statistics, increments=increments)
    fleet.stop_worker()


def read_statistics(checkpoint: Path) -> Any:
    """Finds their record as psctl-formats(5) describes it."""
    data, at = (checkpoint / "net-train.0").read_bytes(), 16
    while True:
        length, tag = struct.unpack_from("<II", data, at)
        if tag == 2**32 - 1:
            return numpy.frombuffer(data, "<f8", length // 8, at + 16).reshape(len(STATISTICS), -1)
        at += 16 + length


def check_statistics(build: Path, folder: Path) -> bool:
    report = Report("data_norm's statistics")
    run_cluster(["--role", str(folder / "paddle.npz")], 1, 20000, TIMEOUT_SECONDS)
    with numpy.load(folder / "paddle.npz") as saved:
        paddle, increments = saved["statistics"], saved["increments"]
    job = write_job(folder, [], counts=False, data_norm=True)
    train: list[str | Path] = [build / "psctl", "train", job, "--output", folder / "run"]
    if (result := subprocess.run(train, capture_output=True, text=True)).returncode != 0:
        sys.exit(result.stderr)
    checkpoints = [folder / f"run/checkpoints/pass-{step + 1:08}" for step in range(STEPS)]
    # psctl saves nothing before its first step. If it started elsewhere, that step will differ.
    psctl = numpy.array([paddle[0], *map(read_statistics, checkpoints)], float)
    added = psctl[1:] - PSCTL_DECAY * psctl[:-1]
    # What Paddle's server must hold if it differs from psctl in the decay alone.
    decayed = [psctl[0]]
    for increment in added:
        decayed.append(PADDLE_DECAY * decayed[-1] + increment)
    for i, name in enumerate(STATISTICS):
        report.compare(f"added {name}", increments[:, i], added[:, i])
        report.compare(name, paddle[:, i], [statistics[i] for statistics in decayed])
    return report.finish()


def main() -> int:
    match sys.argv[1:]:
        case ["--role", out]:
            run_paddle_role(Path(out))
            return 0
        case [directory] if not directory.startswith("-"):
            isolate()
            import paddle

            paddle.enable_static()
            build = Path(directory).resolve()
            with tempfile.TemporaryDirectory() as scratch:
                agreed = [
                    check_step(build, Path(scratch), counts, data_norm)
                    for data_norm in (False, True)
                    for counts in (False, True)
                ]
                agreed.append(check_statistics(build, Path(scratch)))
            return int(not all(agreed))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main())
