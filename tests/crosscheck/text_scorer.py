"""Scores rows with a text export: text_scorer.py MODEL_DIR ROWS.csv

Written from psctl-text-model(5) alone, so that tests can hold that page to the binary.
If the two disagree, correct the page first, and then this file from the page.
"""

import ast
import csv
import itertools
import json
import math
import re
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as xxh3

Array: TypeAlias = NDArray[np.float64]
Spec = dict[str, Any]
BLANKS = " \t"


class SlotRows(NamedTuple):
    """The scalar and the vector of each of a slot's keys, without and with their factors."""

    plain: Array
    scaled: Array


def read_fields(path: Path) -> list[list[str]]:
    return [line.split(" ") for line in path.read_text(encoding="utf-8").split("\n")[:-1]]


def floats(texts: list[str]) -> Array:
    # The digits are exact only as 32-bit floats, so widen after reading.
    return np.array(texts, dtype=np.float32).astype(np.float64)


def read_iso(text: str) -> datetime | None:
    if not re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}($|[T ])", text):
        return None
    time = datetime.fromisoformat(text.removesuffix(" UTC"))
    return time.replace(tzinfo=UTC) - (time.utcoffset() or timedelta())


def read_list(cell: str) -> list[str] | None:
    """Only as Python and JSON write one, which is all that the tests give it."""
    try:
        items = ast.literal_eval(cell.replace("null", "None")) if cell.startswith("[") else None
    except (ValueError, SyntaxError):
        return None
    return None if items is None else ["" if item is None else str(item) for item in items]


class Model:
    def __init__(self, folder: Path) -> None:
        self.spec: Spec = json.loads((folder / "model.json").read_text(encoding="utf-8"))
        if self.spec["psctl_model"] not in (1, 2, 3, 4):
            raise ValueError(f"{folder}: unknown format version {self.spec['psctl_model']}")
        self.canonical = self.spec["spelling"] == "canonical"
        nans = ["nan", "NaN", "NAN", "-nan"] if self.canonical else []
        self.missing = {"", *self.spec["missing"], *nans}
        self.tables = {table["name"]: table for table in self.spec["tables"]}
        self.rows = {
            name: {int(f[0]): floats(f[1:]) for f in read_fields(folder / f"table-{name}.txt")}
            for name in self.tables
        }
        self.tensors: dict[str, Array] = {}
        lines = iter(read_fields(folder / "net.txt"))
        for name, height, _ in lines:
            self.tensors[name] = np.array([floats(next(lines)) for _ in range(int(height))])

    def number(self, text: str) -> float:
        if time := read_iso(text):
            return time.timestamp()
        text = text.lower().replace(self.spec["decimal"], ".")
        return float({"true": "1", "false": "0"}.get(text, text))

    def spelling(self, text: str) -> str:
        mark = self.spec["decimal"]
        if whole := re.fullmatch(rf"([+-]?[0-9]+){re.escape(mark)}0+", text):
            return "0" if self.canonical and whole[1] == "-0" else whole[1]
        if not self.canonical:
            return text
        if re.fullmatch(r"-?[0-9](?:[.,][0-9]*[eE][+-]?|[eE][+-])[0-9]+", text):
            return f"{Decimal(repr(self.number(text) + 0.0)).normalize():f}".replace(".", mark)
        if time := read_iso(text):
            clock = f"{time:%H:%M:%S.%f}".rstrip("0").rstrip(".")
            return f"{time:%Y-%m-%d}" + ("" if clock == "00:00:00" else f" {clock}")
        return {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}.get(text, text)

    def part_of_time(self, text: str, spec: Spec) -> int:
        time = read_iso(text)
        if time is None and spec["format"] is not None:
            time = datetime.strptime(text, spec["format"])
        if time is None:
            x = self.number(text)
            unit = next(unit for unit in (1, 1e3, 1e6, 1e9) if abs(x) < 1e11 * unit)
            time = datetime.fromtimestamp(x // unit, UTC)
        parts = {"hour": time.hour, "weekday": time.weekday(), "day": time.day, "month": time.month}
        return parts[spec["part"]]

    def cut(self, text: str, separator: str | None) -> tuple[str, float | None]:
        if separator is None or separator not in text:
            return text, None
        value, _, number = text.rpartition(separator)
        return value, self.number(number.strip(BLANKS))

    def values(self, feature: Spec, row: dict[str, str]) -> list[tuple[str, float | None]]:
        cell = row[feature["column"]].strip(BLANKS)
        if cell in self.missing:
            return []
        pieces = [cell] if feature["separator"] is None else cell.split(feature["separator"])
        if self.canonical and (items := read_list(cell)) is not None:
            pieces = items
        return [self.cut(piece.strip(BLANKS), self.spec["value_separator"]) for piece in pieces]

    def dense(self, feature: Spec, row: dict[str, str]) -> Array:
        none = math.nan if self.spec["value_separator"] is None else 0.0
        x = [
            number if number is not None else none if text in self.missing else self.number(text)
            for text, number in self.values(feature, row)
        ] or [none] * feature["width"]
        if len(x) != feature["width"]:
            raise ValueError(f"{feature['column']}: {len(x)} values, not {feature['width']}")
        if feature["transform"] == "log1p":
            x = [math.copysign(math.log1p(abs(v)), v) for v in x]
        if feature["transform"] == "auto":
            fits = zip(x, feature["fits"], strict=True)
            x = [np.interp(v, fit["knots"], fit["values"]) for v, fit in fits]
        return np.nan_to_num(np.array(x))

    def value_key(self, source: Spec, text: str, number: float | None) -> tuple[int, float] | None:
        buckets, space = source["buckets"], source["id_space"]
        # str(), since the page does not say whether padding is a JSON string or a number.
        padding = self.spec["padding"]
        if buckets is None and padding is not None and text == str(padding):
            return None
        text, weight = self.cut(text, source["weight_separator"])
        if weight is None:
            weight = number if buckets is None and number is not None else 1.0
        else:
            text = text.strip(BLANKS)
        if (text in self.missing and number is None) or (self.spec["drops_zeros"] and not weight):
            return None
        if buckets is not None:
            text = f"bucket {bucket(self.number(text) if number is None else number, buckets)}"
        elif source["time"] is not None:
            text = str(self.part_of_time(text, source["time"]))
        else:
            text = self.spelling(text)
        key = int(text) % 2**64 if space is None else xxh3(text.encode(), xxh3(space.encode()))
        return key, weight

    def source_keys(self, source: Spec, row: dict[str, str]) -> list[tuple[int, float]]:
        zero: list[tuple[str, float | None]] = [("", 0.0)]
        absent_is_zero = source["fitted"] and self.spec["value_separator"] is not None
        values = self.values(source, row) or (zero if absent_is_zero else [])
        return [key for value in values if (key := self.value_key(source, *value)) is not None]

    def list_keys(self, sequence: Spec, slot: int, row: dict[str, str]) -> list[tuple[int, float]]:
        sources = {i: self.spec["slots"][i]["sources"][0] for i in sequence["slots"]}
        items: dict[int, dict[int, int]] = {}  # By place, and then by slot.
        for i, source in sources.items():
            for place, value in enumerate(self.values(source, row)):
                whole = re.sub(rf"(?<=[0-9]){re.escape(self.spec['decimal'])}0+$", "", value[0])
                if whole != sequence["padding"] and (key := self.value_key(source, *value)):
                    items.setdefault(place, {})[i] = key[0]
        places = sorted(items, reverse=sequence["newest_first"])[-sequence["max_length"] :]
        gap = xxh3(b"", xxh3((sources[slot]["id_space"] or "").encode()))
        return [(items[place].get(slot, gap), 1.0) for place in places]

    def slot_keys(self, slot: Spec, row: dict[str, str]) -> list[tuple[int, float]]:
        sources = [self.source_keys(source, row) for source in slot["sources"]]
        if slot["cross_space"] is None:
            return sources[0]
        keys = []
        for parts in itertools.product(*sources):
            key = xxh3(slot["cross_space"].encode())
            for part, _ in parts:
                key = xxh3(part.to_bytes(8, "little"), key)
            keys.append((key, math.prod(weight for _, weight in parts)))
        return keys

    def pool(self, row: dict[str, str]) -> tuple[Array, list[bool], list[SlotRows]]:
        """Returns x, which of its elements are counts or numbers, and each slot's ids' rows."""
        net = self.spec["net"]
        inputs: list[float] = []
        is_linear: list[bool] = []
        slots: list[SlotRows] = []
        sequences = {i: each for each in self.spec.get("sequences", []) for i in each["slots"]}
        for i, slot in enumerate(self.spec["slots"]):
            table = self.tables[slot["table"]]
            keys = (
                self.list_keys(sequences[i], i, row)
                if i in sequences
                else self.slot_keys(slot, row)
            )
            n, dim, stored = table["count_columns"], table["dim"], self.rows[slot["table"]]
            zeros = np.zeros(n + 1 + dim)
            rows = np.array([stored.get(key, zeros) for key, _ in keys]).reshape(-1, len(zeros))
            f, counts = np.array([weight for _, weight in keys]), rows[:, :n].sum(axis=0)
            if slot["pooling"] == "mean" and keys:
                f, counts = f / (np.abs(f).sum() or 1.0), counts / len(keys)
            if net["counts"] and n:
                logs = np.log1p(counts)
                inputs += [logs[0], *(logs[1:] - logs[0])]
                is_linear += [True] * n
            scaled = f[:, None] * rows[:, n:]
            inputs.extend(scaled.sum(axis=0))
            is_linear += [False] * (1 + dim)
            slots.append(SlotRows(rows[:, n:], scaled))
        for feature in self.spec["dense"]:
            inputs.extend(self.dense(feature, row))
            is_linear += [True] * feature["width"]
        return np.array(inputs), is_linear, slots

    def apply_to_rows(self, node: Spec, inputs: list[Array]) -> Any:
        """For the ops that work row by row. Each value is [rows][fields][numbers]."""
        flat = [each.reshape(len(each), math.prod(each.shape[1:])) for each in inputs]
        a = flat[0] if flat else np.zeros((1, 0))
        match node["op"]:
            case "data_norm" | "batch_norm":
                mean, scale = (self.tensors[f"{node['name']}.{end}"] for end in ("mean", "scale"))
                return (a - mean) * scale
            case "layer_norm":
                return (a - a.mean(1, keepdims=True)) / np.sqrt(a.var(1, keepdims=True) + 1e-5)
            case "affine":
                return a * self.tensors[node["gain"]] + self.tensors[node["bias"]]
            case "leak":
                return flat[1] + self.tensors[node["slope"]] * (a - flat[1])
            case "linear":
                y = a @ self.tensors[node["weights"]] if inputs else 0.0
                return y + (self.tensors[node["bias"]] if "bias" in node else 0.0)
            case "activation":
                functions = {"relu": relu, "sigmoid": sigmoid, "tanh": np.tanh}
                return functions[node["function"]](a)
            case "add":
                return sum(flat)
            case "multiply":
                return a * flat[1]
            case "concat":
                return np.concatenate(flat, 1)
            case "select":
                return a[:, node["columns"]]
            case "sum":
                weights = self.tensors[node["weights"]].ravel() if "weights" in node else 1.0
                return (a[:, node["columns"]] * weights).sum(1, keepdims=True)
            case "column_products":
                return (a[:, node["left"]] * a[:, node["right"]]).sum(1, keepdims=True)
        return self.apply_to_items(node, flat)

    def apply_to_items(self, node: Spec, inputs: list[Array]) -> Any:
        a = inputs[0]
        match node["op"]:
            case "positions":
                vectors = self.tensors[node["weights"]]
                return a + vectors[np.minimum(np.arange(len(a))[::-1], len(vectors) - 1)]
            case "repeat":
                return a.repeat(len(inputs[1]), 0)
            case "softmax_pool":
                return softmax(a.T) @ inputs[1]
            case "attention":
                heads = zip(*(np.split(each, node["heads"], 1) for each in inputs), strict=True)
                sums = [softmax(q @ k.T / math.sqrt(q.shape[1])) @ v for q, k, v in heads]
                return np.concatenate(sums, 1)
            case "unstack":
                return a.reshape(node["items"], -1)
            case "stack":
                return a.reshape(1, -1)
        raise ValueError(f"unknown op {node['op']}")

    def apply(self, node: Spec, inputs: list[Array], x: Array, slots: list[SlotRows]) -> Any:
        match node["op"]:
            case "pool":
                return x[None, None]
            case "pair_sum":
                return np.full((1, 1, 1), sum_of_pairs([slots[i].scaled for i in node["slots"]]))
            case "sequence":
                lists = self.spec["sequences"][node["sequence"]]["slots"]
                return np.concatenate([slots[i].plain[:, None, 1:] for i in lists], 2)
            case "dot":
                return inputs[0] @ inputs[1].transpose(0, 2, 1)
        y = self.apply_to_rows(node, inputs)
        keeps_fields = node["op"] in ("data_norm", "activation", "add", "multiply")
        fields = inputs[0].shape[1] if keeps_fields else node.get("fields", 1)
        return y.reshape(len(y), fields, y.shape[1] // fields)

    def logits_by_nodes(self, row: dict[str, str]) -> Array:
        x, _, slots = self.pool(row)
        values: list[Array] = []
        for node in self.spec["net"]["nodes"]:
            values.append(self.apply(node, [values[i] for i in node["inputs"]], x, slots))
        return values[-1].ravel()

    def net_input(self, row: dict[str, str]) -> tuple[Array, float]:
        """Returns x and the linear and pair terms."""
        net = self.spec["net"]
        x, is_linear, rows = self.pool(row)
        slots = [each.scaled for each in rows]
        if net["data_norm"]:
            x = (x - self.tensors["data_norm.mean"][0]) * self.tensors["data_norm.scale"][0]
        if net["type"] in ("dnn", "dcn_v2"):
            return x, 0.0
        shallow = sum(slot[:, 0].sum() for slot in slots)
        if any(is_linear):  # Otherwise the tensor has no values, and is not in the file.
            shallow += float(x[is_linear] @ self.tensors["linear.weights"].ravel())
        if net["type"] in ("fm", "deepfm"):
            shallow += sum_of_pairs([slot for slot in slots if slot.shape[1] > 1])
        return x, float(shallow)

    def layer(self, name: str, y: Array) -> Array:
        bias: Array = self.tensors[f"{name}.bias"][0]
        return y @ self.tensors[f"{name}.weights"] + bias if y.size else bias

    def relu_layers(self, name: str, widths: list[int], y: Array) -> Array:
        for i in range(len(widths)):
            y = relu(self.layer(f"{name}.{i}", y))
        return y

    def logits_by_type(self, row: dict[str, str]) -> list[float]:
        """As scorers of versions 1 and 2 do, which must go on working."""
        net = self.spec["net"]
        x, shallow = self.net_input(row)
        y = x[:0]
        if net["type"] not in ("lr", "fm"):
            y = x
            for i in range(net["cross_layers"]):
                down = self.tensors.get(f"cross.{i}.down")
                y = x * self.layer(f"cross.{i}", y if down is None else y @ down) + y
            y = self.relu_layers("hidden", net["hidden"], y)
        logits = []
        for i, head in enumerate(self.spec["heads"]):
            prefix = f"{head['name']}." if i else ""
            top = self.relu_layers(f"{prefix}tower", head["hidden"], y)
            scale = self.tensors.get(f"{prefix}scale", np.ones(1)).item()
            logits.append(self.layer(f"{prefix}output", top).item() + shallow * scale)
        return logits

    def score(self, row: dict[str, str]) -> list[float]:
        logits = self.logits_by_nodes(row)
        if self.spec["psctl_model"] < 3:
            np.testing.assert_allclose(self.logits_by_type(row), logits, atol=1e-9)
        predictions: dict[str, float] = {}
        conditional = []
        for head, z in zip(self.spec["heads"], logits, strict=True):
            p = apply_link(head, z)
            if head["given"] is not None:
                conditional.append(p)
                p *= predictions[head["given"]]
            predictions[head["name"]] = p
        return [*predictions.values(), *conditional]


def relu(x: Array) -> Array:
    return np.maximum(0.0, x)


def sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0.0, -x))  # This form cannot overflow.


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(1, keepdims=True, initial=-math.inf))
    return powers / powers.sum(1, keepdims=True)


def apply_link(head: Spec, z: float) -> float:
    if "link" not in head:
        return float(sigmoid(np.array(z)))
    if head["link"] == "identity":
        return float(head["center"] + head["slope"] * z)
    return float(head["center"] * math.exp(min(max(head["slope"] * z, -30), 30)))


def sum_of_pairs(slots: list[Array]) -> float:
    vectors = [row[1:] for slot in slots for row in slot]
    return sum(float(a @ b) for a, b in itertools.combinations(vectors, 2))


def bucket(x: float, buckets: list[float] | str) -> int:
    if isinstance(buckets, str):
        return int(math.copysign(math.floor(math.log2((1 + abs(x)) ** 2)), x))
    return sum(boundary <= x for boundary in buckets)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit("usage: text_scorer.py MODEL_DIR ROWS.csv")
    model = Model(Path(sys.argv[1]))
    with open(sys.argv[2], encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            print(",".join(f"{p:.9g}" for p in model.score(row)))


if __name__ == "__main__":
    main()
