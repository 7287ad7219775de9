"""Scores frames in this process."""

import ctypes
import json
import os
import shutil
import tempfile
import threading
import warnings
import weakref
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from psctl import _process
from psctl._arguments import PathOrUrl, Settings, absolute, assignments, flags, is_url
from psctl._errors import DataWarning
from psctl._frames import Data, Frame, temporary_paths, to_column, to_stream
from psctl._library import c_text, call, call_for_text, capsule_pointer
from psctl._tree import PREFIX

# Python handles Ctrl-C only between calls into C, so each call gets this many rows at most.
_ROWS_IN_CALL = 16384

_MOST_THREADS = 1024


class Embeddings(NamedTuple):
    """A row for each id. One that the model does not know has zeros, as in scoring."""

    known: NDArray[np.bool_]
    weights: NDArray[np.float32]
    vectors: NDArray[np.float32]


class _Loaded:
    """Owns the engine's model."""

    def __init__(self, path: str, overrides: list[str], mapped: bool | None, threads: int) -> None:
        self.handle = ctypes.c_void_p()
        texts = (ctypes.c_char_p * (len(overrides) + 1))(*map(c_text, overrides))
        placement = {None: 0, True: 1, False: 2}[mapped]
        prefix = os.fsencode(PREFIX)
        handle = ctypes.byref(self.handle)
        call("Load", prefix, os.fsencode(path), texts, placement, threads, handle)
        # At exit, a daemon thread may still be scoring.
        weakref.finalize(self, call, "FreeModel", self.handle).atexit = False  # type: ignore[misc]


def _load_interruptibly(
    path: str, overrides: list[str], mapped: bool | None, threads: int
) -> _Loaded:
    """After Ctrl-C, the thread finishes on its own, and its model is dropped."""
    result: Future[_Loaded] = Future()

    def work() -> None:
        try:
            result.set_result(_Loaded(path, overrides, mapped, threads))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=work, name="psctl.load", daemon=True).start()
    return result.result()


def evaluate(
    model: str, data: Data, overrides: Settings | None, options: dict[str, object]
) -> dict[str, Any]:
    with temporary_paths(data) as paths:
        printed = _process.run(
            ["eval", model, *paths, "--json", *flags(options, overrides)], progress=False
        )
    heads: list[dict[str, Any]] = [json.loads(line) for line in printed.split("\n") if line]
    return heads[0] if len(heads) == 1 else {head["head"]: head for head in heads}


class Model:
    """A model that `load` has read. It never changes, and threads may share it.

    Attributes:
        path: The export, version or checkpoint that was read; for a URL, its local copy.
        columns: The columns that `predict` needs.
        outputs: The names of a row's predictions.
        features: The names that `embeddings` takes.
    """

    __module__ = "psctl"

    def __init__(
        self, path: PathOrUrl, overrides: Settings | None, mapped: bool | None, threads: int | None
    ) -> None:
        if threads is not None and not 1 <= threads <= _MOST_THREADS:
            raise ValueError(f"threads: expected a number from 1 to {_MOST_THREADS}")
        self._threads = threads
        self._overrides = dict(overrides or {})
        self._mapped = mapped
        local = absolute(path)
        if is_url(local):
            local = self._download(local)
        self._loaded = _load_interruptibly(local, assignments(overrides), mapped, threads or 0)
        self.path: str = os.fsdecode(call("Directory", self._loaded.handle))
        names: list[list[str]] = json.loads(call_for_text("Names", self._loaded.handle))
        self.columns, self.outputs, self.features = (tuple(each) for each in names)

    def _download(self, url: str) -> str:
        """The command does this, because psctl's Arrow must stay apart from the user's."""
        folder = tempfile.mkdtemp(prefix="psctl-model-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        _process.run(["export-model", url, "--to", folder], progress=False)
        return folder

    def __repr__(self) -> str:
        return f"<psctl.Model {self.path!r}>"

    def predict(self, frame: Frame) -> NDArray[np.float64]:
        """Returns a prediction for each row; with several `outputs`, as [rows, outputs]."""
        # A column such as "user.age" may be a field of the struct "user".
        paths = [column.strip().lower().split(".") for column in self.columns]
        wanted = {".".join(path[: i + 1]) for path in paths for i in range(len(path))}
        capsule = to_stream(frame, lambda name: name.strip().lower() in wanted).__arrow_c_stream__()
        stream = capsule_pointer(capsule, b"arrow_array_stream")

        width = len(self.outputs)
        blocks = []
        scoring, count = ctypes.c_void_p(), ctypes.c_size_t(1)
        try:
            call("BeginScoring", self._loaded.handle, stream, ctypes.byref(scoring))
            while count.value > 0:
                block = np.empty(_ROWS_IN_CALL * width)
                call("Score", scoring, block.ctypes.data, block.size, ctypes.byref(count))
                blocks.append(block[: count.value])
            warning = call_for_text("Warning", scoring)
        finally:
            call("EndScoring", scoring)
        if warning:
            warnings.warn(warning, DataWarning, stacklevel=2)
        predictions = np.concatenate(blocks)
        return predictions if width == 1 else predictions.reshape(-1, width)

    def evaluate(
        self, data: Data, *, overrides: Settings | None = None, **options: object
    ) -> dict[str, Any]:
        """Returns the metrics of labelled rows; with several heads, those of each by its name.

        `options` are those of `psctl eval`, which reads the model from `path` again.
        """
        placement: dict[str, object] = {"map": self._mapped, "no_map": self._mapped is False}
        placement["threads"] = self._threads
        settings = {**self._overrides, **(overrides or {})}
        settings.pop("data.row_id", None)
        metrics = evaluate(self.path, data, settings, placement | options)
        call("CheckStillStored", self._loaded.handle)
        return metrics

    def embeddings(self, feature: str, ids: Any) -> Embeddings:
        """Looks up a list, array or series of ids, which are given as in a frame."""
        import pyarrow

        handle = self._loaded.handle
        slot, dim = ctypes.c_size_t(), ctypes.c_size_t()
        call("FindFeature", handle, c_text(feature), ctypes.byref(slot), ctypes.byref(dim))
        column = to_column("ids", ids)
        if isinstance(column, pyarrow.ChunkedArray):
            column = column.combine_chunks()
        capsules = column.__arrow_c_array__()
        structs = list(map(capsule_pointer, capsules, [b"arrow_schema", b"arrow_array"]))
        total = len(column)
        found = Embeddings(
            np.empty(total, np.bool_),
            np.empty(total, np.float32),
            np.empty((total, dim.value), np.float32),
        )
        into = [array.ctypes.data for array in found]
        for first in range(0, total, _ROWS_IN_CALL):
            count = min(_ROWS_IN_CALL, total - first)
            call("Embeddings", handle, slot, *structs, first, count, *into)
        return found


def load(
    path: PathOrUrl,
    *,
    overrides: Settings | None = None,
    map: bool | None = None,
    threads: int | None = None,
) -> Model:
    """Reads an export, a version, a run's exports, a run or a checkpoint.

    `overrides`, `map` and `threads` are --set, --map or --no-map, and --threads of `psctl predict`.
    """
    return Model(path, overrides, map, threads)
