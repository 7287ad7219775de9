"""Checks the blocks for sequences, attention, experts and norms against PyTorch, in float64.

The nets here are written from the manual with PyTorch's own layers, one example at a time where
lengths differ. They start from the file's text, and not from psctl's batch.
Usage: blocks.py BUILD_DIR
"""

import csv
import itertools
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from models import Comparison, Json, agree, tensor
from torch import Tensor

ROWS = 23
DIM = 6
MAX_LENGTH = 270  # Past the 256 positions that have vectors of their own.
HEADS = ["click", "buy"]
SINGLES = ["user", "item", "shop"]
LISTS = {"items": "item", "shops": "shop", "actions": "actions"}  # With their id spaces.
JOB = f"""
data.train = "rows.csv"
heads = [{{label = "click"}}, {{label = "buy"}}]
tables.ids = {{dim = {DIM}, accessor.plugin = "sparse"}}
train.batch_size = {ROWS}
phases = [{{}}]

[[features]]
columns = {SINGLES}
kind = "sparse"

[[features]]
columns = {list(LISTS)}
kind = "sequence"
separator = "|"
target = ["item", "shop", ""]
max_length = {MAX_LENGTH}

[[features]]
columns = "price"
kind = "dense"
transform = "none"
"""


def write_rows(path: Path) -> None:
    rng = random.Random(1)
    lines = [",".join([*HEADS, "price", *SINGLES, *LISTS])]
    for length in [0, 1, MAX_LENGTH + 9, *rng.choices(range(7), k=ROWS - 3)]:
        labels = [int(rng.random() < 0.7) for _ in HEADS]
        lists = [rng.choices(ids, k=length) for ids in ("abcdef", ["a", "b", "c", ""], "ab")]
        cells = [*labels, rng.uniform(-2, 2), *rng.choices("abcd", k=3), *map("|".join, lists)]
        lines.append(",".join(map(str, cells)))
    path.write_text("\n".join(lines) + "\n")


class Net:
    """The tensors and the input of one step, with the layers that several blocks have."""

    def __init__(self, rows: list[dict[str, str]], dump: Json) -> None:
        self.tensors = {name: tensor(w).requires_grad_() for name, w in dump["weights"].items()}
        self.table = tensor(dump["tables"]["ids"]["rows"]).requires_grad_()
        self.running = {name: tensor(values) for name, values in dump["norms"].items()}
        self.increments: dict[str, Tensor] = {}
        self.training = True
        # psctl numbers the table's rows in the order in which their ids first occur.
        numbers: dict[tuple[str, str], int] = {}
        self.lists: list[Tensor] = []
        pooled = []
        for row in rows:
            slots = []
            length = row["items"].count("|") + 1 if row["items"] else 0
            for column in [*SINGLES, *LISTS]:
                ids = row[column].split("|")[:length] if column in LISTS else [row[column]]
                space = LISTS.get(column, column)
                found = [numbers.setdefault((space, i), len(numbers)) for i in ids[-MAX_LENGTH:]]
                slots.append(self.table[found])
            pooled.append(torch.stack([slot.sum(0) / max(len(slot), 1) for slot in slots]))
            self.lists.append(torch.cat([slot[:, 1:] for slot in slots[len(SINGLES) :]], 1))
        self.slots = torch.stack(pooled)
        self.price = tensor([[float(row["price"])] for row in rows])
        self.x = torch.cat([self.slots.flatten(1), self.price], 1)

    def linear(self, name: str, x: Tensor) -> Tensor:
        y = x @ self.tensors[f"{name}.weights"]
        return y + self.tensors[f"{name}.bias"] if f"{name}.bias" in self.tensors else y

    def standardized(self, name: str, x: Tensor) -> Tensor:
        if not self.training:
            count, total, squares = self.running[name]
            return (x - total / count) / (squares / count).sqrt()
        moments = [torch.ones(x.shape[1]), x.mean(0), x.var(0, correction=0) + 1e-5]
        self.increments[name] = len(x) * torch.stack(moments)
        return F.batch_norm(x, None, None, training=True)

    def norm(self, name: str, x: Tensor, kind: str) -> Tensor:
        if kind == "none":
            return x
        y = self.standardized(name, x) if kind == "batch" else F.layer_norm(x, x.shape[-1:])
        return y * self.tensors[f"{name}.gain"] + self.tensors[f"{name}.bias"]

    def activation(self, name: str, x: Tensor, kind: str) -> Tensor:
        if kind == "prelu":
            return F.prelu(x, self.tensors[f"{name}.slope"][0])
        if kind == "dice":
            p = self.standardized(f"{name}.dice", x).sigmoid()
            return p * x + (1 - p) * self.tensors[f"{name}.slope"] * x
        return F.silu(x) if kind == "silu" else x.relu()

    def mlp(self, name: str, x: Tensor, norm: str = "none", activation: str = "relu") -> Tensor:
        for own in (f"{name}.{i}" for i in itertools.count()):
            if f"{own}.weights" not in self.tensors:
                break
            x = self.activation(
                own, self.norm(f"{own}.norm", self.linear(own, x), norm), activation
            )
        return x

    def self_attention(self, name: str, x: Tensor, heads: int) -> Tensor:
        q, k, v = (
            (x @ self.tensors[f"{name}.{part}"]).unflatten(-1, (heads, -1)).transpose(-2, -3)
            for part in ("queries", "keys", "values")
        )
        return F.scaled_dot_product_attention(q, k, v).transpose(-2, -3).flatten(-2)

    def positions(self, name: str, length: int) -> Tensor:
        return self.tensors[f"{name}.positions"][torch.arange(length).flip(0).clamp(max=255)]

    def logits(self, units: list[Tensor] | Tensor | None, term: Tensor | None = None) -> Tensor:
        columns = []
        for i, prefix in enumerate(["", "buy."]):
            logit = self.tensors[f"{prefix}output.bias"]
            if units is not None:
                logit = self.linear(
                    f"{prefix}output", units[i] if isinstance(units, list) else units
                )
            if term is not None:
                logit = logit + term * (self.tensors["buy.scale"] if i else 1)
            columns.append(logit)
        return torch.cat(columns, 1)


def encoder(net: Net, name: str, x: Tensor, layers: int) -> Tensor:
    x = x + net.positions(name, len(x))
    for i in range(layers):
        for branch in (f"{name}.{i}.attention", f"{name}.{i}.mlp"):
            y = net.norm(f"{branch}.norm", x, "layer")
            y = net.mlp(branch, y) if branch.endswith("mlp") else net.self_attention(branch, y, 4)
            x = x + net.tensors[f"{branch}.slope"] * net.linear(f"{branch}.output", y)
    return x


def history(net: Net, layers: int) -> Tensor:
    targets = net.slots[:, 1:3, 1:].flatten(1)
    summaries = []
    for items, target in zip(net.lists, targets, strict=True):
        if layers and len(items):
            items = encoder(net, "attention.0.encoder", items, layers)
        evidence = torch.cat(
            [items, target.expand(len(items), -1), items[:, : 2 * DIM] * target], 1
        )
        units = net.linear("attention.0.score.0", evidence)
        units = (units + net.positions("attention.0.score", len(items))).relu()
        summaries.append((net.linear("attention.0.score.1", units).softmax(0) * items).sum(0))
    summary = torch.stack(summaries)
    match = summary[:, : 2 * DIM] * targets
    return net.logits(net.mlp("hidden", torch.cat([net.x, summary, match], 1)), match.sum(1, True))


def experts(net: Net, shared_count: int, own_count: int, levels: int) -> Tensor:
    def mix(name: str, x: Tensor, outputs: list[Tensor]) -> Tensor:
        return torch.einsum("re,erw->rw", net.linear(name, x).softmax(1), torch.stack(outputs))

    shared, own = net.x, [net.x] * len(HEADS)
    for name in (f"experts.{level}" for level in range(levels)):
        common = [net.mlp(f"{name}.shared.{i}", shared) for i in range(shared_count)]
        every = list(common)
        for h, head in enumerate(HEADS):
            private = [net.mlp(f"{name}.own.{head}.{i}", own[h]) for i in range(own_count)]
            own[h] = mix(f"{name}.gate.{head}", own[h], private + common)
            every += private
        if name != f"experts.{levels - 1}":
            shared = mix(f"{name}.shared_gate", shared, every)
    return net.logits(own)


def autoint(net: Net) -> Tensor:
    x = net.slots[:, :, 1:]
    for name in ("attention.0", "attention.1"):
        x = (net.self_attention(name, x, 2) + net.linear(f"{name}.residual", x)).relu()
    return net.logits(torch.cat([x.flatten(1), net.mlp("hidden", net.x)], 1))


def finalmlp(net: Net) -> Tensor:
    a = net.mlp("hidden", 2 * net.linear("hidden.gate", net.slots[:, 0]).sigmoid() * net.x)
    b = net.mlp("second", 2 * net.tensors["second.gate.bias"].sigmoid() * net.x)
    groups = enumerate(zip(a.chunk(2, 1), b.chunk(2, 1), strict=True))
    products = [net.linear(f"fusion.{i}", left) * right for i, (left, right) in groups]
    return net.logits(torch.cat([a, b, *products], 1))


def ffm(net: Net, rank: int) -> Tensor:
    parts = net.slots[:, :, 1:].unflatten(2, (-1, rank))
    count = parts.shape[2]
    term = net.slots[:, :, 0].sum(1, True) + net.linear("linear", net.price)
    for i, j in itertools.combinations(range(parts.shape[1]), 2):
        term = term + (parts[:, i, j % count] * parts[:, j, i % count]).sum(1, True)
    return net.logits(None, term)


def lone_layers(net: Net) -> Tensor:
    x = net.activation("activation", net.norm("batch_norm", net.x, "batch"), "prelu")
    return net.logits(net.norm("layer_norm", x, "layer"))


def cases() -> Iterator[tuple[str, Callable[[Net], Tensor]]]:
    """Each net's settings, and what it computes."""
    for norm, activation in itertools.product(
        ["none", "batch", "layer"], ["relu", "silu", "prelu", "dice"]
    ):

        def dnn(net: Net, norm: str = norm, activation: str = activation) -> Tensor:
            return net.logits(net.mlp("hidden", net.x, norm, activation))

        yield f"type='dnn', hidden=[9, 5], norm='{norm}', activation='{activation}'", dnn
    yield "type='din'", lambda net: history(net, 0)
    yield "type='bst', transformer_layers=2, attention_heads=4", lambda net: history(net, 2)
    yield "type='mmoe'", lambda net: experts(net, 4, 0, 1)
    yield "type='ple'", lambda net: experts(net, 2, 1, 2)
    yield "type='ple', own_experts=2, levels=3", lambda net: experts(net, 2, 2, 3)
    yield "type='autoint'", autoint
    yield "type='finalmlp', gate_features='user', fusion_groups=2", finalmlp
    yield "type='ffm', rank=1", lambda net: ffm(net, 1)
    yield "type='ffm', rank=2", lambda net: ffm(net, 2)
    layers = [
        "{block='batch_norm', features='all'}",
        "{block='activation', inputs='batch_norm', activation='prelu'}",
        "{block='layer_norm', inputs='activation'}",
    ]
    yield f"layers=[{', '.join(layers)}]", lone_layers


def compare(
    rows: list[dict[str, str]], dump: Json, model: Callable[[Net], Tensor]
) -> Iterator[Comparison]:
    net = Net(rows, dump)
    logits = model(net)
    yield "training logits", logits, tensor(dump["training_logits"])
    labels = tensor([[float(row[head]) for head in HEADS] for row in rows])
    loss = F.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
    # This fails if psctl has a tensor that the manual makes no use of.
    *gradients, of_table = torch.autograd.grad(loss, [*net.tensors.values(), net.table])
    for name, gradient in zip(net.tensors, gradients, strict=True):
        yield name, gradient, tensor(dump["gradients"][name])
    yield "table", of_table, tensor(dump["tables"]["ids"]["gradients"])
    for name, increments in dump["norm_increments"].items():
        yield f"statistics of {name}", net.increments[name], tensor(increments)
    net.training = False
    yield "scoring logits", model(net), tensor(dump["scoring_outputs"])


def main() -> int:
    torch.set_num_threads(1)
    dump_step = Path(sys.argv[1]).resolve() / "tests" / "dump_step"
    failed = False
    with tempfile.TemporaryDirectory() as directory:
        job, path = Path(directory) / "job.toml", Path(directory) / "rows.csv"
        job.write_text(JOB)
        write_rows(path)
        rows = list(csv.DictReader(path.read_text().splitlines()))
        for settings, model in cases():
            dump = json.loads(
                subprocess.check_output([dump_step, job, f"phases.0.model={{{settings}}}"])
            )
            failed |= not agree(settings, compare(rows, dump, model))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
