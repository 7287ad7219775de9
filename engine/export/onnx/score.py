"""Scores raw rows with the model.onnx beside this file.

    pip install numpy onnxruntime xxhash
    python3 score.py rows.csv

The file has a header, and commas or tabs. psctl-text-model(5) explains the features in model.json.
"""

import ast
import bisect
import csv
import itertools
import json
import math
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from xxhash import xxh3_64_intdigest as xxh3

Row = Mapping[str, str]
Keys = list[tuple[int, float]]  # With their weights.

NANS = ("nan", "NaN", "NAN", "-nan")
SCIENTIFIC = r"-?\d([.,]\d*[eE][+-]?|[eE][+-])\d+"
LITERAL = r"""(?:np\.\w+\()?("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,()]+)\)?"""
BARE_WORD = r"(?i)[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|true|false|none|null|nan|<na>"


def iso_time(text: str) -> datetime | None:
    if not re.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?", text):
        return None
    try:
        time = datetime.fromisoformat(re.sub(r" ?(UTC|Z)$| (?=[+-])", "", text))
    except ValueError:
        return None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def list_items(cell: str, separator: str | None) -> list[str] | None:
    """The items of a list that Python, NumPy or JSON wrote."""
    if cell[:1] + cell[-1:] not in (("[]", "()", "{}") if separator else ("[]",)):
        return None
    items = []
    for word in re.findall(LITERAL, cell[1:-1]):
        if word[0] in "'\"":
            items.append(json.loads(word) if word[0] == '"' else ast.literal_eval(word))
        elif re.fullmatch(BARE_WORD, word):
            items.append("" if word in ("None", "null", "<NA>") else word.removesuffix("."))
        else:
            bare = separator and cell[0] != "(" and not re.search(r"[][(){}]", cell[1:-1])
            return cell[1:-1].split(separator) if bare else None
    return items


class Model:
    def __init__(self, folder: Path) -> None:
        self.spec = json.loads((folder / "model.json").read_text(encoding="utf-8"))
        self.session = onnxruntime.InferenceSession(folder / "model.onnx")
        self.canonical = self.spec["spelling"] == "canonical"
        # Key i of a table has row i + 2. Row 0 is for padding, and row 1 for unknown keys.
        self.row_of = {}
        for table in self.spec["tables"]:
            keys = np.fromfile(folder / f"table-{table['name']}.keys", "<u8").tolist()
            self.row_of[table["name"]] = {key: i + 2 for i, key in enumerate(keys)}

    def missing(self, text: str) -> bool:
        return text == "" or text in self.spec["missing"] or (self.canonical and text in NANS)

    def number(self, text: str) -> float:
        if time := iso_time(text):
            return time.timestamp()
        return float({"true": "1", "false": "0"}.get(text.lower(), text.replace(",", ".")))

    def whole(self, text: str) -> str:
        return re.sub(rf"^([+-]?[0-9]+)[{self.spec['decimal']}]0+$", r"\1", text)

    def respell(self, text: str) -> str:
        """The one spelling that an id has, whichever program wrote it."""
        text = self.whole(written := text)
        if not self.canonical:
            return text
        if time := iso_time(text):
            fraction = re.search(r"\.\d{1,9}", text)
            text = time.strftime("%Y-%m-%d %H:%M:%S") + (
                fraction[0].rstrip("0") if fraction else ""
            )
            return text.removesuffix(".").removesuffix(" 00:00:00")
        if re.fullmatch(SCIENTIFIC, text) or (text == "-0" and text != written):
            digits = str(np.format_float_positional(self.number(text) + 0.0, trim="-"))
            return digits.replace(".", self.spec["decimal"])
        return text.lower() if text in ("True", "TRUE", "False", "FALSE") else text

    def time_part(self, text: str, spec: Any) -> str:
        time = iso_time(text)
        if time is None and spec["format"]:
            time = datetime.strptime(re.sub(r"^(\d+)\.0+$", r"\1", text), spec["format"])
            time = time.astimezone(UTC) if time.tzinfo else time
        elif time is None:
            number, unit = self.number(text), 1
            while abs(number) >= 1e11 * unit:
                unit *= 1000
            time = datetime.fromtimestamp(math.floor(number / unit), UTC)
        return str(time.weekday() if spec["part"] == "weekday" else getattr(time, spec["part"]))

    def values(self, row: Row, feature: Any) -> Iterator[tuple[str, str]]:
        """The values in a feature's cell, each with the number that comes with it, or ""."""
        column = feature["column"]
        if column not in row and column in self.spec["optional_columns"]:
            return
        cell = row[column].strip(" \t")
        if self.missing(cell):
            return
        separator = feature["separator"]
        texts = list_items(cell, separator) if self.canonical else None
        if texts is None:
            texts = cell.split(separator) if separator else [cell]
        for text in texts:
            mark = self.spec["value_separator"]
            text, value = text.rsplit(mark, 1) if mark and mark in text else (text, "")
            yield text.strip(" \t"), value

    def dense(self, row: Row, feature: Any) -> list[float]:
        texts = [value or text for text, value in self.values(row, feature)]
        absent = 0.0 if self.spec["value_separator"] else math.nan
        numbers = [absent if self.missing(text) else self.number(text) for text in texts]
        numbers = numbers or [absent] * feature["width"]
        if feature["transform"] == "log1p":
            numbers = [math.copysign(math.log1p(abs(x)), x) for x in numbers]
        for i, fit in enumerate(feature["fits"]):
            numbers[i] = np.interp(numbers[i], fit["knots"], fit["values"])
        return [0.0 if math.isnan(x) else x for x in numbers]

    def key(self, text: str, value: str, source: Any) -> tuple[int, float] | None:
        """The key of one value with its weight, or None if the value is dropped."""
        buckets, mark = source["buckets"], source["weight_separator"]
        weight = value if value and buckets is None else "1"
        if mark and mark in text:
            text, weight = (part.strip(" \t") for part in text.rsplit(mark, 1))
        if (self.missing(text) and not value) or weight in NANS:
            return None
        if source["time"]:
            text = self.time_part(value or text, source["time"])
        elif buckets == "log":
            x = self.number(value or text)
            text = f"bucket {int(math.copysign(math.frexp((1 + abs(x)) ** 2)[1] - 1, x))}"
        elif buckets is not None:
            text = f"bucket {bisect.bisect_right(buckets, self.number(value or text))}"
        elif text == self.spec["padding"] or (self.spec["drops_zeros"] and not float(weight)):
            return None
        else:
            text = self.respell(text)
        space = source["id_space"]
        key = int(text) % 2**64 if space is None else xxh3(text.encode(), xxh3(space.encode()))
        return key, self.number(weight)

    def keys(self, row: Row, source: Any) -> Keys:
        values = list(self.values(row, source))
        if not values and source["fitted"] and self.spec["value_separator"]:
            values = [("", "0")]
        return [key for text, value in values if (key := self.key(text, value, source))]

    def lists(self, row: Row, sequence: Any) -> dict[int, Keys]:
        """The keys of a sequence's slots: aligned, oldest first, and cut to its length."""
        sources = [self.spec["slots"][slot]["sources"][0] for slot in sequence["slots"]]

        def key(text: str, value: str, source: Any) -> tuple[int, float] | None:
            is_padding = self.whole(text) == sequence["padding"]
            return None if is_padding else self.key(text, value, source)

        lists = [[key(*value, each) for value in self.values(row, each)] for each in sources]
        places = [place for place in itertools.zip_longest(*lists) if any(place)]
        places = (places[::-1] if sequence["newest_first"] else places)[-sequence["max_length"] :]
        aligned = {}
        for i, slot in enumerate(sequence["slots"]):
            gap = xxh3(b"", xxh3((sources[i]["id_space"] or "").encode()))
            aligned[slot] = [((place[i] or (gap, 1))[0], 1.0) for place in places]
        return aligned

    def slot(self, row: Row, slot: Any) -> Keys:
        if slot["cross_space"] is None:
            return self.keys(row, slot["sources"][0])
        crossed = [(xxh3(slot["cross_space"].encode()), 1.0)]
        for source in slot["sources"]:
            keys = [(key.to_bytes(8, "little"), weight) for key, weight in self.keys(row, source)]
            crossed = [(xxh3(key, seed), a * b) for seed, a in crossed for key, b in keys]
        return crossed

    def slots(self, row: Row) -> list[Keys]:
        lists: dict[int, Keys] = {}
        for sequence in self.spec["sequences"]:
            lists |= self.lists(row, sequence)
        slots = enumerate(self.spec["slots"])
        return [lists[i] if i in lists else self.slot(row, slot) for i, slot in slots]

    def inputs(self, rows: Sequence[Row]) -> dict[str, Any]:
        inputs: dict[str, Any] = {}
        if self.spec["dense"]:
            dense = [[x for f in self.spec["dense"] for x in self.dense(row, f)] for row in rows]
            inputs["dense.values"] = np.array(dense, np.float32)
        keys = [self.slots(row) for row in rows]
        for name, row_of in self.row_of.items():
            slots = [i for i, slot in enumerate(self.spec["slots"]) if slot["table"] == name]
            ids = [[row[slot] for slot in slots] for row in keys]
            shape = len(rows), len(slots), max(1, *(len(each) for row in ids for each in row))
            numbers = inputs[f"{name}.rows"] = np.zeros(shape, np.int64)
            weights = inputs[f"{name}.weights"] = np.zeros(shape, np.float32)
            for i, j in np.ndindex(shape[:2]):
                for k, (key, weight) in enumerate(ids[i][j]):
                    numbers[i, j, k], weights[i, j, k] = row_of.get(key, 1), weight
        return inputs

    def score(self, rows: Sequence[Row]) -> Any:
        """Predictions as [rows][outputs]."""
        return np.stack(self.session.run(self.spec["outputs"], self.inputs(rows)), axis=1)


if __name__ == "__main__":
    model = Model(Path(__file__).parent)
    with open(sys.argv[1], newline="", encoding="utf-8-sig") as file:
        delimiter = "\t" if "\t" in file.readline() else ","
        file.seek(0)
        rows = list(csv.DictReader(file, delimiter=delimiter))
    for first in range(0, len(rows), 512):
        np.savetxt(sys.stdout, model.score(rows[first : first + 512]), "%.9g", ",")
