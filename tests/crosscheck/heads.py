"""Checks each head's task against PyTorch and scikit-learn. Usage: heads.py BUILD_DIR

psctl takes two steps of plain SGD on the same rows. The weights after the first step go into a net
that is written here from psctl-heads(7). Its predictions and metrics must be psctl's, and its
gradient, by autograd, must be psctl's second step.
"""

import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn import metrics
from torch.nn import functional

Spec = dict[str, Any]
Result = tuple[str, float]  # What is compared, and its largest relative difference.

ROWS, RATE, TOLERANCE = 600, 0.25, 2e-5
CLICK: Spec = {"name": "click", "label": "click"}
CASES: dict[str, tuple[list[Spec], float]] = {  # The heads, and the negative sample rate.
    "soft": ([{"name": "a", "label": "share", "task": "soft"}], 1),
    "regression": ([{"name": "a", "label": "price", "task": "regression"}], 1),
    "regression, offset": ([{"name": "a", "label": "time", "task": "regression"}], 1),
    "huber": ([{"name": "a", "label": "price", "task": "huber"}], 1),
    "huber, small delta": ([{"name": "a", "label": "price", "task": "huber", "delta": 900}], 1),
    "huber, large delta": ([{"name": "a", "label": "price", "task": "huber", "delta": 9e4}], 1),
    "tweedie": ([{"name": "a", "label": "watch", "task": "tweedie"}], 1),
    "tweedie, narrow": ([{"name": "a", "label": "price", "task": "tweedie", "power": 1.9}], 1),
    "poisson": ([{"name": "a", "label": "watch", "task": "tweedie", "power": 1}], 1),
    "mixed, with gaps": (
        [
            {"name": "click", "label": "click_gaps"},
            {"name": "a", "label": "watch_gaps", "task": "tweedie", "given": "click", "weight": 2},
            {"name": "b", "label": "share_gaps", "task": "soft", "given": "click"},
            {"name": "c", "label": "price_gaps", "task": "regression", "weight": 0.5},
        ],
        1,
    ),
    "mixed, sampled": (
        [
            CLICK,
            {"name": "a", "label": "price_gaps", "task": "huber", "given": "click"},
            {"name": "b", "label": "watch", "task": "tweedie"},
            {"name": "c", "label": "share", "task": "soft"},
        ],
        0.25,
    ),
}


def make_columns() -> dict[str, Any]:
    draw = np.random.default_rng(1)
    x = draw.normal(size=(3, ROWS)).round(3)
    noise = draw.normal(size=ROWS)
    columns = {
        "x0": x[0],
        "x1": x[1],
        "x2": x[2],
        "weight": draw.choice([0.5, 1, 2], ROWS),
        "user": draw.integers(0, 30, ROWS) * 1.0,
        "click": (x[0] + noise > 0) * 1.0,
        "share": 1 / (1 + np.exp(-x[1] - noise)),
        "price": 3e5 + 4e4 * x[0] + 2e4 * draw.standard_t(5, ROWS),
        "time": 1.7e6 + 30 * x[2] + 10 * noise,
        "watch": np.exp(2 + x[1] + noise) * (draw.random(ROWS) < 0.6),
    }
    for name in "click", "share", "price", "watch":
        columns[f"{name}_gaps"] = np.where(draw.random(ROWS) < 0.2, np.nan, columns[name])
    return columns


def write_job(folder: Path, heads: list[Spec], sample_rate: float) -> None:
    tables = ", ".join(
        "{" + ", ".join(f"{key} = {json.dumps(value)}" for key, value in head.items()) + "}"
        for head in heads
    )
    (folder / "job.toml").write_text(f"""
data = {{train = "rows.csv", weight = "weight", negative_sample_rate = {sample_rate}}}
heads = [{tables}]
features = [{{columns = ["x0", "x1", "x2"], kind = "dense", transform = "none"}}]
phases = [{{model.hidden = [8], optimizer = {{plugin = "sgd", learning_rate = {RATE}}}}}]
train = {{mode = "sync", batch_size = {ROWS}, cooldown = 0}}
metrics = {{user = "user", top_k = 5}}
""")


def psctl(folder: Path, *arguments: str) -> str:
    binary = Path(sys.argv[1]).resolve() / "psctl"
    done = subprocess.run([binary, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def train(folder: Path, run: str, steps: int) -> dict[str, torch.Tensor]:
    psctl(folder, "train", "job.toml", "--output", run, "--restart", f"--set=train.epochs={steps}")
    psctl(folder, "export-model", run, "--to", f"{run}-text", "--format", "text")
    lines = iter((folder / f"{run}-text/net.txt").read_text().splitlines())
    tensors = {}
    for line in lines:
        name, height, _ = line.split()
        rows = [[float(x) for x in next(lines).split()] for _ in range(int(height))]
        tensors[name] = torch.tensor(rows, dtype=torch.float64, requires_grad=True)
    return tensors


def label_scale(task: str, labels: Any) -> tuple[float, float]:
    if task != "huber":
        return labels.mean(), labels.std()
    ordered = np.sort(labels)
    low, high = ordered[len(labels) // 10], ordered[-1 - len(labels) // 10]
    return labels.clip(low, high).mean(), (high - low) / 2.5631


def deviance(mean: torch.Tensor, y: torch.Tensor, p: float) -> torch.Tensor:
    if p == 1:
        return 2 * (torch.xlogy(y, y) - y * mean.log() - y + mean)
    constant = y ** (2 - p) / ((1 - p) * (2 - p))
    return 2 * (constant - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p))


def numeric_head(head: Spec, z: torch.Tensor, labels: Any, rows: Any) -> tuple[Any, Any, Spec]:
    """The predictions, the objective of each of `rows`, and the head with its defaults."""
    center, spread = label_scale(head["task"], labels[rows])
    head = {"delta": spread, "power": 1.5, **head}
    y = torch.tensor(labels[rows])
    if head["task"] == "tweedie":
        slope = min(spread / center, 1)
        mean = center * (slope * z).exp()
        loss = deviance(mean[rows] / center, y / center, head["power"])
        return mean, loss * center / (2 * slope * spread), head
    mean = center + spread * z
    if head["task"] == "regression":
        return mean, functional.mse_loss(mean[rows], y, reduction="none") / (2 * spread**2), head
    loss = functional.huber_loss(mean[rows], y, reduction="none", delta=head["delta"])
    return mean, loss / (spread * min(head["delta"], spread)), head


def expected_metrics(head: Spec, y: Any, predicted: Any, weights: Any, users: Any) -> Spec:
    task = head.get("task", "binary")
    tensors = torch.tensor(predicted), torch.tensor(y)
    found = {
        "examples": len(y),
        "rmse": metrics.root_mean_squared_error(y, predicted, sample_weight=weights),
        "mae": metrics.mean_absolute_error(y, predicted, sample_weight=weights),
    }
    if task in ("binary", "soft"):
        losses = functional.binary_cross_entropy(*tensors, reduction="none")
        found["logloss"] = np.average(losses, weights=weights)
        rate = np.average(y, weights=weights)
        found["ne"] = found["logloss"] / -(rate * math.log(rate) + (1 - rate) * math.log1p(-rate))
    else:
        found["r2"] = metrics.r2_score(y, predicted, sample_weight=weights)
        found["loss"] = found["rmse"] ** 2
    if task == "huber":
        losses = functional.huber_loss(*tensors, reduction="none", delta=head["delta"])
        found["loss"] = np.average(losses, weights=weights)
    if task == "tweedie":
        found["loss"] = metrics.mean_tweedie_deviance(
            y, predicted, sample_weight=weights, power=head["power"]
        )
    groups = [users == user for user in set(users) if len(set(y[users == user])) > 1]
    found["ndcg"] = np.mean([metrics.ndcg_score([y[g]], [predicted[g]], k=5) for g in groups])
    return found


def difference(got: Any, expected: Any, unit: float) -> float:
    return float(np.max(np.abs(np.asarray(got) - np.asarray(expected))) / unit)


def check(
    folder: Path, columns: dict[str, Any], heads: list[Spec], sample_rate: float
) -> Iterator[Result]:
    write_job(folder, heads, sample_rate)
    before, after = train(folder, "one", 1), train(folder, "two", 2)
    printed = psctl(folder, "predict", "one", "rows.csv").splitlines()[-ROWS:]
    predictions = np.loadtxt(printed, delimiter=",", ndmin=2)
    reports = psctl(folder, "eval", "one", "rows.csv", "--json").splitlines()

    x = torch.tensor(np.stack([columns[f"x{i}"] for i in range(3)], axis=1))
    hidden = (x @ before["hidden.0.weights"] + before["hidden.0.bias"]).relu()
    first = columns[heads[0]["label"]]
    objective = torch.zeros((), dtype=torch.float64)
    for i, head in enumerate(heads):
        prefix = f"{head['name']}." if i else ""
        z = (hidden @ before[f"{prefix}output.weights"] + before[f"{prefix}output.bias"])[:, 0]
        if i == 0:
            served_click, sampled_click = z.sigmoid(), (z - math.log(sample_rate)).sigmoid()
        given = "given" in head
        own = columns[head["label"]]
        labels = np.where(first == 1, own, first) if given else own
        known = ~np.isnan(labels)
        weights = columns["weight"] * head.get("weight", 1)
        if i > 0 and not given:
            weights = np.where(first == 0, weights / sample_rate, weights)
        if head.get("task", "binary") in ("binary", "soft"):
            rows, served = known, z.sigmoid()
            trained = sampled_click if i == 0 else served * sampled_click if given else served
            y = torch.tensor(labels[rows])
            losses = functional.binary_cross_entropy(trained[rows], y, reduction="none")
        else:
            rows = known & (first == 1) if given else known
            served, losses, head = numeric_head(head, z, labels, rows)
        objective = objective + (torch.tensor(weights[rows]) * losses).sum() / ROWS

        predicted = (served * served_click if given else served).detach().numpy()
        yield "predictions", difference(predictions[:, i], predicted, labels[known].std())
        report = json.loads(reports[i])
        known_columns = [c[known] for c in (labels, predicted, columns["weight"], columns["user"])]
        for name, value in expected_metrics(head, *known_columns).items():
            yield name, difference(report[name], value, 1 if name == "r2" else abs(value))

    gradients = torch.autograd.grad(objective, list(before.values()))
    largest = max(float(gradient.abs().max()) for gradient in gradients)
    for name, gradient in zip(before, gradients, strict=True):
        step = (before[name] - after[name]).detach() / RATE
        yield "gradients", difference(step.numpy(), gradient.numpy(), largest)


def main() -> int:
    columns = make_columns()
    failed = False
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        lines = [",".join(columns)]
        for row in zip(*columns.values(), strict=True):
            lines.append(",".join("" if math.isnan(x) else repr(float(x)) for x in row))
        (folder / "rows.csv").write_text("\n".join(lines) + "\n")
        for title, (heads, sample_rate) in CASES.items():
            results = list(check(folder, columns, heads, sample_rate))
            wrong = sorted({name for name, size in results if not size <= TOLERANCE})
            worst = max(size for _, size in results)
            print(f"{title:24} {worst:.1e} {'DISAGREES: ' + ', '.join(wrong) if wrong else 'ok'}")
            failed |= bool(wrong)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
