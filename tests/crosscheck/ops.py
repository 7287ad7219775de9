"""Runs each case of the ops' suite in ONNX Runtime. Run it through `./setup.sh clients`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
RESERVED_ROWS = 2  # A table's matrix begins with a row for padding, and one for unknown keys.
TOLERANCE = 1e-6


def feeds(dump: dict[str, Any]) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    for name, table in dump["tables"].items():
        ids = table["ids"]
        shape = len(ids), len(ids[0]), max(len(slot) for row in ids for slot in row)
        rows, weights = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        for i, row in enumerate(ids):
            for j, slot in enumerate(row):
                for k, (number, weight) in enumerate(slot):
                    rows[i, j, k], weights[i, j, k] = RESERVED_ROWS + number, weight
        inputs |= {f"{name}.rows": rows, f"{name}.weights": weights}
    return inputs | {"dense.values": np.array(dump["dense"], np.float32).reshape(len(ids), -1)}


def with_weights(dump: dict[str, Any], case: dict[str, Any]) -> Any:
    model = onnx.load(case["model"])

    def add(name: str, values: list[float], columns: int) -> None:
        matrix = np.array(values, np.float32).reshape(-1, columns)
        model.graph.initializer.append(onnx.numpy_helper.from_array(matrix, name))

    for name, table in dump["tables"].items():
        zeros = [0.0] * RESERVED_ROWS * table["width"]
        add(f"/table/{name}", zeros + table["rows"], table["width"])
    for name, tensor in case["tensors"].items():
        add(f"/net/{name}", tensor["values"], tensor["columns"])
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> int:
    worst: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        dump = json.loads(subprocess.check_output([ROOT / sys.argv[1] / "tests/dump_ops", folder]))
        for case in dump["cases"]:
            session = onnxruntime.InferenceSession(with_weights(dump, case).SerializeToString())
            (scores,) = session.run(None, feeds(dump))
            expected = 1 / (1 + np.exp(-np.array(case["logits"])))
            assert scores.shape == expected.shape and expected.std() > 1e-3, case["op"]
            worst[case["op"]] = np.maximum(worst.get(case["op"], 0), abs(scores - expected).max())
    for op, difference in worst.items():
        print(f"{op:14} {difference:.1e} {'ok' if difference <= TOLERANCE else 'FAILED'}")
    return 0 if all(difference <= TOLERANCE for difference in worst.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
