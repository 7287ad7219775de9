"""Sends the same pushes to Paddle's accessors and to psctl's. Usage: paddle_accessors.py BUILD_DIR

Needs what paddle_tables.py needs. Paddle's server gets every push from its own trainer. psctl gets
them in two stages, as an updater takes any gradient but ends no day:

1. Pushes with random gradients go to `psctl serve`, and all rows are pulled after each.
2. `psctl train` goes on from those rows for some days. Its examples have the weight 0, so their
   gradients are known to be zero. After each step, every field of every row is compared, and so
   are the keys of the base or delta that is published.

New weights are zero on both sides. Paddle ends a day in psctl's order: it shrinks, ages the rows by
a save in mode 3, and then saves a base. PaddleRec saves the base before it ages them, and so keeps
a row in its bases for one day longer.
"""

import contextlib
import gzip
import itertools
import json
import os
import random
import secrets
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy
from paddle_cluster import isolate, run_cluster
from paddle_report import Report
from paddle_tables import ADAGRAD, ADAGRAD_V2, ADAM, NAIVE, SHARED_ADAM, SLOT_KEYS, STD_ADAGRAD

Json = dict[str, Any]

COMMON, SPARSE, DOUBLE = "CtrCommonAccessor", "SparseAccessor", "CtrDoubleAccessor"
DIM = 3
KEYS = {key: slot for slot, keys in SLOT_KEYS.items() for key in keys}
BATCH_ROWS = 8  # Paddle divides gradients by it and multiplies them again, which must not round.
SERVED_STEPS = 12
# For each day, which of a slot's keys stay away. Some get too old, and others score too low.
PAUSED = [(0, 4, 7), (0, 4, 7), (0, 2, 4, 7), (0, 2, 4, 7), (1,)]
STEPS_PER_DAY = 2
TIMEOUT_SECONDS = 120
PORTS = itertools.count(20000, 10)

# No value is a default, so a setting that either side ignores will show.
ACCESSOR: Json = {
    "embedx_threshold": 3,
    "nonclk_coeff": 0.25,
    "click_coeff": 1.5,
    "show_click_decay_rate": 0.7,
    "delete_threshold": 1.1,
    "delete_after_unseen_days": 2,
    "base_threshold": 9,
    "delta_keep_days": 1,
    "delta_threshold": 2,
}
ADAGRAD_SETTINGS = {"learning_rate": 0.2, "initial_g2sum": 1.5}
ADAM_SETTINGS = {"learning_rate": 0.02, "beta1": 0.8, "beta2": 0.95, "epsilon": 0.001}
OPTIMIZERS: dict[str, Json] = {
    NAIVE: {"plugin": "sgd", "learning_rate": 0.1},
    ADAGRAD: {"plugin": "ctr_adagrad", **ADAGRAD_SETTINGS},
    STD_ADAGRAD: {"plugin": "ctr_std_adagrad", **ADAGRAD_SETTINGS},
    ADAGRAD_V2: {"plugin": "ctr_adagrad_v2", "learning_rate": 0.2},
    ADAM: {"plugin": "adam", **ADAM_SETTINGS},
    SHARED_ADAM: {"plugin": "shared_adam", **ADAM_SETTINGS},
}


@dataclass(frozen=True)
class Case:
    accessor: str
    scalar_rule: str
    vector_rule: str
    changes: Json = field(default_factory=dict)

    @property
    def settings(self) -> Json:
        return ACCESSOR | {"weight_bound": 10, "show_scale": True} | self.changes

    @property
    def counts(self) -> int:
        return 0 if self.accessor == SPARSE else 2


CASES = {
    **{
        f"{name} {optimizer['plugin']}": Case(accessor, rule, rule)
        for name, accessor in [("ctr", COMMON), ("sparse", SPARSE)]
        for rule, optimizer in OPTIMIZERS.items()
    },
    # Its rows have room for one value of state, so for no other rules.
    "double ctr_adagrad": Case(DOUBLE, ADAGRAD, ADAGRAD),
    "double ctr_adagrad_v2": Case(DOUBLE, ADAGRAD_V2, ADAGRAD_V2),
    "ctr, two rules": Case(COMMON, ADAGRAD, ADAM),
    "ctr, no threshold": Case(COMMON, ADAGRAD, ADAGRAD, {"embedx_threshold": 0}),
    "ctr, weight_bound": Case(COMMON, ADAM, ADAGRAD, {"weight_bound": 0.0625}),
    "ctr, no show_scale": Case(COMMON, ADAGRAD, STD_ADAGRAD, {"show_scale": False}),
    "sparse, no show_scale": Case(SPARSE, ADAGRAD, STD_ADAGRAD, {"show_scale": False}),
    "double, no show_scale": Case(DOUBLE, ADAGRAD, ADAGRAD, {"show_scale": False}),
}


class Example(NamedTuple):
    show: int
    click: int
    keys: list[int]  # One for each slot.
    gradients: list[list[float]]


Batch = list[Example]


def make_batches() -> list[Batch]:
    rng = random.Random(1)
    batches = []
    for step in range(SERVED_STEPS + len(PAUSED) * STEPS_PER_DAY):
        served = step < SERVED_STEPS
        paused = () if served else PAUSED[(step - SERVED_STEPS) // STEPS_PER_DAY]
        odds = [0 if i in paused else 1 / (1 + i) ** 1.5 for i in range(10)]
        batch = []
        for _ in range(BATCH_ROWS):
            keys = [rng.choices(keys, odds)[0] for keys in SLOT_KEYS.values()]
            gradients = [[rng.gauss(0, 1) * served for _ in range(1 + DIM)] for _ in keys]
            batch.append(Example(rng.choice([1, 1, 2, 3]), rng.random() < 0.3, keys, gradients))
        batches.append(batch)
    return batches


def publishes_base(step: int) -> bool:
    """A run begins with a base, and so does each day. The other steps have deltas."""
    return step == 1 or step % STEPS_PER_DAY == 0


def make_extremes() -> list[Batch]:
    """One key gets 2^24 shows and then four more, one at a time. Two others get 0 and 1."""
    keys = list(KEYS)
    pushes = [(keys[0], 2**24), *[(keys[0], 1)] * 4, (keys[1], 0), (keys[2], 1)]
    # The other slot has the padding id.
    return [[Example(show, 0, [key, 0], [[1] * (1 + DIM)] * 2)] for key, show in pushes]


def make_strategy(case: Case) -> Any:
    from paddle.distributed import fleet

    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    table = strategy.sparse_table_configs.add(table_name="ids", table_class="MemorySparseTable")
    table.shard_num = 4
    settings = case.settings
    bound = settings.pop("weight_bound")
    table.accessor.accessor_class = case.accessor
    table.accessor.embedx_threshold = settings.pop("embedx_threshold")
    for name, value in settings.items():
        setattr(table.accessor.ctr_accessor_param, name, value)
    for part, rule in [
        (table.accessor.embed_sgd_param, case.scalar_rule),
        (table.accessor.embedx_sgd_param, case.vector_rule),
    ]:
        part.name = rule
        part.adagrad.initial_g2sum = ADAGRAD_SETTINGS["initial_g2sum"]
        for family in (part.naive, part.adagrad, part.adam):
            family.learning_rate = OPTIMIZERS[rule]["learning_rate"]
            family.initial_range = 0
            family.weight_bounds.extend([-bound, bound])
    return strategy


def make_loss(case: Case) -> Any:
    """Returns a loss for which the trainer pushes the gradients that it is fed."""
    import paddle

    show, click = (paddle.static.data(name, [-1, 1], "float32") for name in ("shows", "clicks"))
    # Paddle needs a dense parameter too.
    loss = paddle.static.create_parameter([1], "float32").sum()
    for slot in SLOT_KEYS:
        rows = paddle.static.nn.sparse_embedding(
            paddle.static.data(str(slot), [-1, 1], "int64"),
            size=[1, case.counts + 1 + DIM],
            padding_idx=0,
            entry=None if case.counts else paddle.distributed.ShowClickEntry("shows", "clicks"),
            param_attr=paddle.ParamAttr(name="ids"),
            slot=slot,
        )
        if case.counts:
            counts = paddle.concat([show, click], axis=1)
            rows = paddle.static.nn.continuous_value_model(rows, counts, use_cvm=False)
        gradients = paddle.static.data(f"gradients{slot}", [-1, 1 + DIM], "float32")
        loss += (rows * gradients).sum(axis=1).mean()
    return loss


def make_reader(case: Case, table: int) -> tuple[Any, Any]:
    """Returns a program that pulls the rows of "keys" and pushes nothing, and those rows."""
    import paddle

    program = paddle.static.Program()
    with paddle.static.program_guard(program):
        keys = paddle.static.data("keys", [-1, 1], "int64")
        # The operator reads only its width.
        like = paddle.zeros([1, case.counts + 1 + DIM])
    rows = program.global_block().create_var(name="rows", dtype="float32")
    program.global_block().append_op(
        type="distributed_lookup_table",
        inputs={"Ids": keys, "W": like},
        outputs={"Outputs": rows},
        attrs={"table_id": table, "is_distributed": True, "padding_idx": 0},
    )
    return program, rows


def ids(keys: list[int]) -> Any:
    return numpy.array(keys, "uint64").view("int64").reshape(-1, 1)


def run_paddle_role(case: Case, folder: Path) -> None:
    """The trainer pushes the folder's batches, and leaves its pulls and saves there."""
    import paddle
    from paddle.distributed import fleet

    paddle.enable_static()
    fleet.init()
    loss = make_loss(case)
    # The sparse Adam rules take their betas and epsilon from here, and discard their own.
    optimizer = paddle.optimizer.Adam(**ADAM_SETTINGS)
    fleet.distributed_optimizer(optimizer, make_strategy(case)).minimize(loss)
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        return
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    worker = fleet.fleet._runtime_handle._worker

    block = paddle.static.default_main_program().global_block()
    table = next(op.attr("table_id") for op in block.ops if op.type == "distributed_lookup_table")
    reader, rows = make_reader(case, table)

    pulls = []
    for step, lists in enumerate(json.loads((folder / "batches.json").read_text())):
        batch = [Example(*example) for example in lists]
        feed = {
            "shows": numpy.array([[example.show] for example in batch], "float32"),
            "clicks": numpy.array([[example.click] for example in batch], "float32"),
        }
        for i, slot in enumerate(SLOT_KEYS):
            feed[str(slot)] = ids([example.keys[i] for example in batch])
            feed[f"gradients{slot}"] = numpy.array([e.gradients[i] for e in batch], "float32")
        executor.run(feed=feed)
        # Otherwise a dozen batches would be merged into one push.
        worker.client_flush()
        if (trained := step + 1 - SERVED_STEPS) > 0:
            if trained % STEPS_PER_DAY == 0:
                worker.shrink_sparse_table(table, 0)
                worker.save_one_model(table, str(folder / "ageing"), 3)
            mode = 2 if publishes_base(trained) else 1
            worker.save_one_model(table, str(folder / f"published-{trained}"), mode)
            worker.save_one_model(table, str(folder / f"saved-{trained}"), 0)
        pulls.append(executor.run(reader, {"keys": ids(list(KEYS))}, [rows])[0].tolist())
    (folder / "pulls.json").write_text(json.dumps(pulls))
    fleet.stop_worker()


def push_to_paddle(name: str, batches: list[Batch], folder: Path) -> Any:
    """Returns the pulled rows of all keys after each step."""
    (folder / "batches.json").write_text(json.dumps(batches))
    run_cluster(["--role", name, str(folder)], 1, next(PORTS), TIMEOUT_SECONDS)
    return numpy.array(json.loads((folder / "pulls.json").read_text()))


def state_width(rule: str, width: int) -> int:
    return {NAIVE: 0, STD_ADAGRAD: width, ADAM: 2 * width + 2, SHARED_ADAM: 4}.get(rule, 1)


def read_paddle_rows(case: Case, save: Path) -> dict[int, Json]:
    """Names the fields as psctl does. A line may end before its vector."""
    counts = dict.fromkeys(["unseen_days", "delta_score", "show", "click"], 1)
    scalar = {"weight": 1, "weight_state": state_width(case.scalar_rule, 1)}
    vector = {"vector": DIM, "vector_state": state_width(case.vector_rule, DIM)}
    layout = {"slot": 1} | counts | scalar | vector
    if case.accessor == DOUBLE:
        layout = counts | scalar | {"slot": 1} | dict(reversed(vector.items()))
    rows: dict[int, Json] = {}
    for path in save.glob("*/part-*"):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for key, *texts in map(bytes.split, data.splitlines()):
            values = [float(text) for text in texts]
            row = rows[int(key)] = {}
            for name, width in layout.items():
                if width and values:
                    row[name], values = values[:width], values[width:]
            if values:
                sys.exit(f"{path}: the line of key {int(key)} is too long")
    return rows


def table_text(case: Case, days: bool) -> str:
    def inline(settings: Json) -> str:
        return "{" + ", ".join(f"{k} = {json.dumps(v)}" for k, v in settings.items()) + "}"

    accessor = {"plugin": "ctr" if case.counts else "sparse", "initial_range": 0} | case.settings
    if not days:  # A job may not have settings without an effect.
        accessor = {k: v for k, v in accessor.items() if not k.startswith(("del", "show_click"))}
    return f"""
        [tables.ids]
        dim = {DIM}
        accessor = {inline(accessor)}
        scalar_optimizer = {inline(OPTIMIZERS[case.scalar_rule])}
        optimizer = {inline(OPTIMIZERS[case.vector_rule])}
    """


def run_psctl(build: Path, *arguments: str | Path) -> str:
    result = subprocess.run([build / "psctl", *arguments], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result.stdout


@contextlib.contextmanager
def serve(build: Path, job: Path, run: Path) -> Iterator[Any]:
    import psctl_client

    address, secret = f"127.0.0.1:{next(PORTS)}", secrets.token_hex()
    environment = os.environ | {"PSCTL_SERVERS": address, "PSCTL_SECRET": secret}
    command: list[str | Path] = [build / "psctl", "serve", job, "--index", "0", "--output", run]
    server = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
    try:
        with psctl_client.Client(address, secret, deadline_seconds=30) as client:
            client.begin_init()
            yield client
    except psctl_client.Error as error:
        server.terminate()
        sys.exit(f"{server.communicate()[1]}{error}")
    finally:
        server.terminate()
        server.wait()


def push_to_psctl(build: Path, case: Case, batches: list[Batch], folder: Path) -> Any:
    """Returns the pulled rows of all keys after each step, and leaves the run `served`."""
    job = folder / "served.toml"
    job.write_text("[updater]" + table_text(case, days=False))
    pulls = []
    with serve(build, job, folder / "served") as client:
        client.finish_init()
        for batch in batches:
            records = [
                (key, gradient, (example.show, example.click))
                for example in batch
                for key, gradient in zip(example.keys, example.gradients, strict=True)
                if key != 0
            ]
            client.push("ids", *zip(*records, strict=True))
            pulls.append(client.pull("ids", list(KEYS), counts=True))
        client.save()
    return numpy.array(pulls)


def train_psctl(build: Path, case: Case, batches: list[Batch], folder: Path) -> list[Path]:
    """Goes on from `served`, and returns a checkpoint for each step."""
    lines = [["weight", "show", "click", *SLOT_KEYS]]
    lines += [[0, e.show, int(e.click), *e.keys] for batch in batches for e in batch]
    (folder / "rows.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    job = folder / "days.toml"
    job.write_text(f"""
        data = {{train = "rows.csv", label = "click", show = "show", weight = "weight"}}
        features = [{{columns = {list(map(str, SLOT_KEYS))}, kind = "sparse", hash = false}}]
        phases = [{{model = {{type = "dnn", hidden = []}}}}]
        publish = {{gate = false}}
        checkpoint = {{every_passes = 1, keep = {len(batches)}}}

        [train]
        init_from = "served"
        mode = "sync"
        batch_size = {BATCH_ROWS}
        pass_rows = {BATCH_ROWS}
        passes_per_day = {STEPS_PER_DAY}
        shuffle = false
        cooldown = 0
        check_labels = false
        {table_text(case, days=True)}
    """)
    run_psctl(build, "train", job, "--output", folder / "days")
    return [folder / f"days/checkpoints/pass-{i + 1:08}" for i in range(len(batches))]


def read_psctl_rows(build: Path, checkpoint: Path) -> dict[int, Json]:
    rows = {}
    for key, slot in KEYS.items():
        text = run_psctl(build, "inspect", checkpoint, "--json", "--key", f"{slot}={key}")
        if row := json.loads(text)["row"]:
            fields = {name: value for name, value in row.items() if value not in (None, [])}
            rows[key] = {name: numpy.ravel(value).tolist() for name, value in fields.items()}
    return rows


def read_published_keys(case: Case, version: Path) -> set[int]:
    """Reads the keys that a version has rows for, as psctl-formats(5) describes."""
    data, at = (version / "table-ids.0").read_bytes(), 16
    keys: set[int] = set()
    while at < len(data):
        length, tag = struct.unpack_from("<II", data, at)
        if tag < 1024:
            count = length // (8 + 4 * (case.counts + 1 + DIM))
            keys.update(struct.unpack_from(f"<{count}Q", data, at + 16))
        at += 16 + length
    return keys


def score(case: Case, row: Json) -> float:
    show, click, settings = row["show"][0], row["click"][0], case.settings
    return float((show - click) * settings["nonclk_coeff"] + click * settings["click_coeff"])


def compare_rows(
    report: Report, case: Case, paddle: dict[int, Json], psctl: dict[int, Json]
) -> None:
    report.require(paddle.keys() == psctl.keys(), "the tables have different keys")
    pairs: dict[str, list[tuple[Any, Any]]] = {}
    for key in paddle.keys() & psctl.keys():
        names = psctl[key].keys() - {"feature"}
        # On purpose: psctl's checkpoints keep a vector whose score has decayed below the
        # threshold. Paddle's leave it out, although it stays in memory, where a pull finds it.
        if score(case, psctl[key]) < case.settings["embedx_threshold"]:
            names -= {"vector", "vector_state"}
        report.require(paddle[key].keys() - {"slot"} == names, f"key {key} has other fields")
        for name in names & paddle[key].keys():
            pairs.setdefault(name, []).append((paddle[key][name], psctl[key][name]))
    for name, values in pairs.items():
        report.compare(f"saved {name}", *zip(*values, strict=True))


def check_case(build: Path, name: str, folder: Path) -> bool:
    case, batches, report = CASES[name], make_batches(), Report(name)
    pulls = push_to_paddle(name, batches, folder)
    if case.accessor == SPARSE:
        # A difference: SparseAccessor ignores show_scale, and always divides by the shows.
        case = replace(case, changes=case.changes | {"show_scale": True})
    served = push_to_psctl(build, case, batches[:SERVED_STEPS], folder)
    for expected, found in zip(pulls[:SERVED_STEPS], served, strict=True):
        report.compare("pulled", expected, found)

    history = []
    known: dict[int, list[float]] = {}
    trained: set[int] = set()  # An updater knows no features, so only these rows have one.
    for step, checkpoint in enumerate(train_psctl(build, case, batches[SERVED_STEPS:], folder), 1):
        paddle = read_paddle_rows(case, folder / f"saved-{step}")
        psctl = read_psctl_rows(build, checkpoint)
        compare_rows(report, case, paddle, psctl)
        vectors = [psctl.get(key, {}).get("vector", [0] * DIM) for key in KEYS]
        pulled = dict(zip(KEYS, pulls[SERVED_STEPS + step - 1].tolist(), strict=True))
        report.compare("pulled", [row[-DIM:] for row in pulled.values()], vectors)

        trained.update(key for example in batches[SERVED_STEPS + step - 1] for key in example.keys)
        for key in trained & paddle.keys() & psctl.keys():
            slot = list(SLOT_KEYS)[psctl[key]["feature"][0]]
            report.require(paddle[key]["slot"] == [slot], f"key {key} has another slot")

        kind = "base" if publishes_base(step) else "delta"
        published = read_published_keys(case, folder / f"days/exports/{step:08}-{kind}")
        offered = {key: pulled[key] for key in read_paddle_rows(case, folder / f"published-{step}")}
        # On purpose: psctl's deltas leave out rows whose pulled values have been published before.
        known = known if kind == "delta" else {}
        expected = {key for key, row in offered.items() if known.get(key) != row}
        known |= offered
        report.require(published == expected, f"the {kind} of step {step} has other keys")
        history.append(Moment(psctl, kind, published))

    for event, happened in events(case, served, history).items():
        report.require(happened, f"the pushes are too tame: no {event}")
    return report.finish()


class Moment(NamedTuple):
    rows: dict[int, Json]
    kind: str
    published: set[int]


def events(case: Case, served: Any, history: list[Moment]) -> dict[str, bool]:
    """Says which of the accessor's branches the pushes have reached."""
    settings = case.settings
    steps = itertools.pairwise(moment.rows for moment in history)
    evicted = [(key, old[key]) for old, new in steps for key in old.keys() - new.keys()]
    too_old = [row["unseen_days"][0] > settings["delete_after_unseen_days"] for _, row in evicted]
    # For each row that a version left out: its kind, and whether the score and the age would do.
    left_out = {
        (
            kind,
            score(case, rows[key]) >= settings["base_threshold"],
            rows[key]["unseen_days"][0] <= settings["delta_keep_days"],
        )
        for rows, kind, published in history
        for key in rows.keys() - published
    }
    found = {
        "vector is trained": bool(served[..., -DIM:].any()),
        "row is evicted for its age": any(too_old),
        "row is evicted for its score": not all(too_old),
        "evicted key comes back": any(key in history[-1].rows for key, _ in evicted),
        "base leaves a row out for its score": ("base", False, True) in left_out,
        "base leaves a row out for its age": ("base", True, False) in left_out,
        "delta leaves a row out for its gain": ("delta", True, True) in left_out,
    }
    if threshold := settings["embedx_threshold"]:
        rows = [row for moment in history for row in moment.rows.values()]
        below = ["vector" in row for row in rows if score(case, row) < threshold]
        found |= {"row lacks a vector": not all(below), "vector outlasts its score": any(below)}
    if "weight_bound" in case.changes:
        weights = served[..., case.counts :]
        found["weight is clipped"] = weights.max() == settings["weight_bound"] == -weights.min()
    return found


def check_extremes(build: Path, name: str, folder: Path) -> bool:
    """Asserts two differences that psctl has on purpose."""
    case, batches, report = CASES[name], make_extremes(), Report(f"{name}, extremes")
    paddle = push_to_paddle(name, batches, folder)[-1]
    psctl = push_to_psctl(build, case, batches, folder)[-1]
    report.compare("pulled", paddle[:1, case.counts :], psctl[:1, case.counts :])
    # psctl counts as CtrDoubleAccessor does. CtrCommonAccessor's float32 stops at 2^24.
    shows = sum(example.show for (example,) in batches if example.keys[0] == next(iter(KEYS)))
    report.require(psctl[0, 0] == shows, "psctl has lost shows")
    kept = shows if case.accessor == DOUBLE else 2**24
    report.require(paddle[0, 0] == kept, f"Paddle has not {kept} shows")
    # Paddle divides by 0 shows, and clips the result. psctl takes the step of one show.
    bound = case.settings["weight_bound"]
    report.require(paddle[1, case.counts] == -bound, "Paddle has survived 0 shows")
    report.compare("step of 0 shows", paddle[2:3, case.counts], psctl[1:2, case.counts])
    return report.finish()


def main() -> int:
    match sys.argv[1:]:
        case ["--role", name, folder]:
            run_paddle_role(CASES[name], Path(folder))
            return 0
        case [directory] if not directory.startswith("-"):
            isolate()
            build = Path(directory).resolve()
            sys.path.insert(0, str(build / "lib/python3/dist-packages"))
            checks = [(check_extremes, name) for name in ("ctr ctr_adagrad", "double ctr_adagrad")]
            checks += [(check_case, name) for name in CASES]
            agreed = True
            for check, name in checks:
                with tempfile.TemporaryDirectory() as scratch:
                    agreed &= check(build, name, Path(scratch))
            return int(not agreed)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main())
