"""Checks every model's logits and gradients against PyTorch's autograd, in float64.

The nets here are written from psctl-models(7), not from the engine. Usage: models.py BUILD_DIR
"""

import csv
import json
import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

Json = dict[str, Any]
Tensors = dict[str, torch.Tensor]
Comparison = tuple[str, torch.Tensor, torch.Tensor]  # A name, the right value, and psctl's.

RELATIVE = 1e-4  # Of a tensor's largest magnitude.
ABSOLUTE = 1e-8
ROWS = 37
LABELS = ["click", "cart", "buy"]
SLOTS = ["user", "tags", "terms", "site"]
DEEP = ["dnn", "wide_deep", "deepfm", "dcn_v2"]
CROSS_LAYERS = 2


@dataclass(frozen=True)
class Head:
    name: str
    weight: float = 1
    hidden: tuple[int, ...] = ()
    given: str | None = None


@dataclass(frozen=True)
class Case:
    type: str
    hidden: tuple[int, ...]
    heads: tuple[Head, ...] = (Head("click"),)
    pooling: str = "sum"
    counts: bool = False
    data_norm: bool = False
    dims: dict[str, int] = field(default_factory=lambda: {"ids": 4})
    cross_rank: int | None = None
    phase_l2: float = 0
    table_l2: float = 0
    clip_norm: float | None = None
    clipped: bool = False  # Whether the gradient's norm must be above clip_norm.
    rate: float = 1
    trains: tuple[str, ...] = ("dense", "sparse")

    def table_of(self, slot: str) -> str:
        return "wide" if "wide" in self.dims and slot in ("tags", "site") else "ids"

    def trains_table(self, name: str) -> bool:
        return "sparse" in self.trains or name in self.trains


def cases() -> Iterator[tuple[str, Case]]:
    for kind in ["lr", "fm", *DEEP]:
        deep = kind in DEEP
        one, two = ((5,), (6, 4)) if deep else ((), ())
        shared = (Head("click", 0.7, one), Head("cart", 2), Head("buy", 0.4, two))
        chain = (shared[0], replace(shared[1], given="click"), replace(shared[2], given="cart"))
        mixed = (shared[0], shared[1], replace(shared[2], given="click"))
        apart = (shared[0], shared[1], chain[2])
        tables = {"ids": 4, "wide": 0}
        clip: Json = {"clip_norm": 0.01, "clipped": True}
        rest: Json = {"heads": mixed, "pooling": "mean", "counts": True, "data_norm": True}
        rest |= {"dims": tables, "phase_l2": 0.03, "table_l2": 0.2, "rate": 0.25, **clip}
        variants: dict[str, Json] = {
            "one head": {},
            "mean pooling": {"pooling": "mean"},
            "shared bottom": {"heads": shared},
            "ESMM": {"heads": chain[:2]},
            "ESMM chain": {"heads": chain},
            "counts": {"counts": True},
            "data_norm": {"data_norm": True},
            "counts, data_norm": {"counts": True, "data_norm": True},
            "counts, mean pooling": {"counts": True, "pooling": "mean"},
            "two tables": {"dims": tables},
            "two tables, counts": {"dims": tables, "counts": True},
            "two tables with vectors": {"dims": {"ids": 4, "wide": 4}},
            "phase l2": {"phase_l2": 0.03, "heads": shared},
            "table l2": {"table_l2": 0.2},
            "clip_norm": clip,
            "idle clip_norm": {"clip_norm": 1000},
            "sampled": {"rate": 0.25},
            "sampled, shared bottom": {"rate": 0.25, "heads": shared},
            "sampled, ESMM chain": {"rate": 0.25, "heads": chain},
            "sampled, given the second": {"rate": 0.25, "heads": apart},
            "everything": rest,
            "trains dense": rest | {"trains": ("dense",)},
            "trains sparse": rest | {"trains": ("sparse",), "phase_l2": 0},
            "trains one table": rest | {"trains": ("dense", "wide")},
        }
        if deep:
            variants["only towers"] = {"hidden": (), "heads": shared}
        if kind == "dcn_v2":
            variants["cross_rank"] = {"cross_rank": 3}
            variants["cross_rank, everything"] = rest | {"cross_rank": 3}
        for name, changes in variants.items():
            yield f"{kind}: {name}", replace(Case(kind, (12, 7) if deep else ()), **changes)


def write_rows(path: Path) -> None:
    rng = random.Random(1)
    lines = [",".join([*LABELS, "weight", "price", "age", *SLOTS])]
    for _ in range(ROWS):
        # Far from the nets' predictions, lest a bias's gradient cancel down to float32 rounding.
        labels = [int(rng.random() < 0.7) for _ in LABELS]
        numbers = [rng.choice([0.5, 1, 2.5]), rng.uniform(-2, 2), rng.uniform(0, 3)]
        tags = [f"t{rng.randrange(4)}" for _ in range(rng.randrange(5))]
        terms = [f"q{rng.randrange(5)}:{rng.uniform(-2, 2):.3f}" for _ in range(rng.randrange(5))]
        ids = [f"u{rng.randrange(9)}", "|".join(tags), "|".join(terms), rng.choice(["a", "b", ""])]
        lines.append(",".join(map(str, [*labels, *numbers, *ids])))
    path.write_text("\n".join(lines) + "\n")


def job_text(case: Case) -> str:
    def section(title: str, **settings: object) -> str:
        lines = [f"{k} = {json.dumps(v)}" for k, v in settings.items() if v is not None]
        return "\n".join([title, *lines, ""])

    text = section("[data]", train=["rows.csv"], weight="weight", negative_sample_rate=case.rate)
    for head in case.heads:
        text += section("[[heads]]", label=head.name, **vars(head))
    text += section("[[features]]", columns=["price", "age"], kind="dense", transform="none")
    for slot in SLOTS:
        text += section(
            "[[features]]",
            columns=[slot],
            kind="sparse",
            table=case.table_of(slot),
            pooling=case.pooling,
            separator="|" if slot in ("tags", "terms") else None,
            weight_separator=":" if slot == "terms" else None,
        )
    for name, dim in case.dims.items():
        text += section(f"[tables.{name}]", dim=dim, l2=case.table_l2)
        text += section(f"[tables.{name}.accessor]", plugin="ctr" if name == "ids" else "sparse")
    text += section(
        "[[phases]]",
        name="only",
        trains=case.trains,
        counts=case.counts,
        data_norm=case.data_norm,
        l2=case.phase_l2,
        clip_norm=case.clip_norm,
    )
    text += section(
        "[phases.model]",
        type=case.type,
        hidden=case.hidden if case.type in DEEP else None,
        cross_layers=CROSS_LAYERS if case.type == "dcn_v2" else None,
        cross_rank=case.cross_rank,
    )
    return text + section("[train]", batch_size=ROWS)


def tensor(values: object) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float64)


def compare_batch(path: Path, dump: Json) -> Iterator[Comparison]:
    """Compares the batch with the file, so that the rest can start from the batch."""
    rows = list(csv.DictReader(path.read_text().splitlines()))
    columns = {"weight": dump["example_weights"], **dump["labels"]}
    columns["price"], columns["age"] = zip(*dump["dense"], strict=True)
    for column, found in columns.items():
        yield column, tensor([float(row[column]) for row in rows]), tensor(found)
    for column, slot in zip(SLOTS, dump["slots"], strict=True):
        cells = [[text.partition(":") for text in row[column].split("|") if text] for row in rows]
        ids = [(i, name, float(w or 1)) for i, cell in enumerate(cells) for name, _, w in cell]
        keys = [(i, key, w) for i, pairs in enumerate(slot["ids"]) for key, w in pairs]
        yield column, occurrences(ids), occurrences(keys)


def occurrences(ids: list[tuple[int, Any, float]]) -> torch.Tensor:
    """Renumbers the ids of (row, id, weight) triples in the order of their first occurrence."""
    numbers: dict[object, int] = {}
    return tensor([(row, numbers.setdefault(key, len(numbers)), w) for row, key, w in ids])


def embed(case: Case, dump: Json, net: Tensors, tables: Tensors) -> Tensors:
    """Returns the input x, the linear and pairs parts, and the tables' l2 term."""
    inputs, is_linear = [], []
    scalars, penalty = tensor([0] * ROWS), tensor(0)
    vectors: list[list[torch.Tensor]] = [[] for _ in range(ROWS)]
    for column, slot in zip(SLOTS, dump["slots"], strict=True):
        name = case.table_of(column)
        table = tables[name]
        shares, factors = (tensor([[0] * len(table)] * ROWS) for _ in range(2))
        for row, ids in enumerate(slot["ids"]):
            total = sum(abs(weight) for _, weight in ids)
            for key, weight in ids:
                f = weight / total if case.pooling == "mean" else weight
                factors[row, key] += f
                shares[row, key] += 1 / len(ids) if case.pooling == "mean" else 1
                if case.dims[name] > 0:
                    vectors[row].append(f * table[key, 1:])
                if case.trains_table(name):
                    penalty = penalty + case.table_l2 / 2 * table[key].square().sum()
        if case.counts and name == "ids":
            show, click = (shares @ tensor(dump["tables"][name]["rows"])[:, :2]).log1p().T
            inputs.append(torch.stack([show, click - show], 1))
            is_linear += [True, True]
        inputs.append(factors @ table)
        is_linear += [False] * table.shape[1]
        scalars = scalars + inputs[-1][:, 0]
    inputs.append(tensor(dump["dense"]))
    is_linear += [True] * inputs[-1].shape[1]
    x = torch.cat(inputs, 1)
    if case.data_norm:
        n, s, q = tensor(dump["norms"]["data_norm"])
        x = (x - s / n) * (n / q).sqrt()

    wide = tensor([0] * ROWS)
    if case.type in ("lr", "fm", "wide_deep", "deepfm"):
        wide = scalars + x[:, is_linear] @ net["linear.weights"].flatten()
    if case.type in ("fm", "deepfm"):
        stacks = [torch.stack(row) for row in vectors]
        wide = wide + torch.stack([(v @ v.T).triu(1).sum() for v in stacks])
    return {"x": x, "wide": wide, "penalty": penalty}


def head_outputs(case: Case, net: Tensors, x: torch.Tensor, wide: torch.Tensor) -> Tensors:
    def layer(y: torch.Tensor, name: str) -> torch.Tensor:
        return y @ net[f"{name}.weights"] + net[f"{name}.bias"]

    y = x
    for i in range(CROSS_LAYERS if case.type == "dcn_v2" else 0):
        y = x * layer(y @ net[f"cross.{i}.down"] if case.cross_rank else y, f"cross.{i}") + y
    for i in range(len(case.hidden)):
        y = layer(y, f"hidden.{i}").relu()
    outputs: Tensors = {}
    for head in case.heads:
        prefix = f"{head.name}." if outputs else ""
        top = y
        for i in range(len(head.hidden)):
            top = layer(top, f"{prefix}tower.{i}").relu()
        out = layer(top, f"{prefix}output") if case.type in DEEP else net[f"{prefix}output.bias"]
        scaled = prefix and case.type not in ("dnn", "dcn_v2")
        outputs[head.name] = out[:, 0] + wide * (net[f"{prefix}scale"][0] if scaled else 1)
    return outputs


def logits(case: Case, outputs: Tensors, rate: float) -> torch.Tensor:
    log_p: Tensors = {}
    for head in case.heads:
        own = torch.nn.functional.logsigmoid(outputs[head.name] - (0 if log_p else math.log(rate)))
        log_p[head.name] = own + log_p[head.given] if head.given else own
    return torch.stack([p - (-p.expm1()).log() for p in log_p.values()], 1)


def log_loss(case: Case, dump: Json, training_logits: torch.Tensor) -> torch.Tensor:
    first = case.heads[0].name
    labels: Tensors = {}
    roots: dict[str, str] = {}
    total = tensor(0)
    for head, z in zip(case.heads, training_logits.T, strict=True):
        label = tensor(dump["labels"][head.name]) * (labels[head.given] if head.given else 1)
        labels[head.name] = label
        roots[head.name] = roots[head.given] if head.given else head.name
        weights = head.weight * tensor(dump["example_weights"])
        if roots[head.name] != first:
            weights = weights * (labels[first] + (1 - labels[first]) / case.rate)
        total = total + torch.nn.functional.binary_cross_entropy_with_logits(
            z, label, weights, reduction="sum"
        )
    return total


def compare(case: Case, dump: Json) -> Iterator[Comparison]:
    net = {name: tensor(values).requires_grad_() for name, values in dump["weights"].items()}
    tables = {
        name: tensor(dump["tables"][name]["rows"])[:, -1 - dim :].clone().requires_grad_()
        for name, dim in case.dims.items()
    }
    parts = embed(case, dump, net, tables)
    outputs = head_outputs(case, net, parts["x"], parts["wide"])
    training = logits(case, outputs, case.rate)
    yield "served_logits", logits(case, outputs, 1), tensor(dump["served_logits"])
    yield "training_logits", training, tensor(dump["training_logits"])

    total = log_loss(case, dump, training) + parts["penalty"]
    for name, weights in net.items():
        if not name.endswith((".bias", ".scale")):
            total = total + ROWS * case.phase_l2 / 2 * weights.square().sum()
    trained = {name: table for name, table in tables.items() if case.trains_table(name)}
    if "dense" in case.trains:
        trained |= net
    # This fails if psctl has a tensor that the manual makes no use of.
    gradients = torch.autograd.grad(total, list(trained.values()))
    norm = math.sqrt(sum(float(g.square().sum()) for g in gradients)) / ROWS
    scale = min(case.clip_norm / norm, 1) if case.clip_norm else 1
    if (scale < 1) != case.clipped:
        sys.exit(f"a norm of {norm} does not suit {case}")
    found = dump["gradients"] | {name: t["gradients"] for name, t in dump["tables"].items()}
    for name, gradient in zip(trained, gradients, strict=True):
        yield name, scale * gradient, tensor(found[name])


def difference(expected: torch.Tensor, found: torch.Tensor) -> float:
    if expected.shape != found.shape or not (expected - found).isfinite().all():
        return math.inf
    expected = expected.detach()
    return float((expected - found).abs().max() / (expected.abs().max() + ABSOLUTE / RELATIVE))


def agree(title: str, comparisons: Iterable[Comparison]) -> bool:
    """Prints a line with the largest difference, and what disagrees."""
    differences = {name: difference(a, b) for name, a, b in comparisons}
    wrong = [name for name, value in differences.items() if value > RELATIVE]
    verdict = f"DISAGREES in {', '.join(wrong)}" if wrong else "ok"
    print(f"{title[:64]:64} {max(differences.values()):.1e} {verdict}")
    return not wrong


def main() -> int:
    torch.set_num_threads(1)
    dump_step = Path(sys.argv[1]).resolve() / "tests" / "dump_step"
    failed = False
    with tempfile.TemporaryDirectory() as directory:
        job, rows = Path(directory) / "job.toml", Path(directory) / "rows.csv"
        write_rows(rows)
        for title, case in cases():
            job.write_text(job_text(case))
            dump = json.loads(subprocess.check_output([dump_step, job]))
            failed |= not agree(title, [*compare_batch(rows, dump), *compare(case, dump)])
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
