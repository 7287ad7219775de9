"""Writes and trains jobs."""

import contextlib
import json
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from psctl import _process
from psctl._arguments import PathOrUrl, Settings, absolute, flags, is_url, toml_document
from psctl._errors import Error, UsageError
from psctl._frames import Data, FrameFolder, parts_of, temporary_paths
from psctl._model import evaluate


class Run:
    """A run directory. It may be given wherever a path may."""

    __module__ = "psctl"

    def __init__(self, path: PathOrUrl) -> None:
        self.path = absolute(path)

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"psctl.Run({self.path!r})"

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The lines of metrics.jsonl so far."""
        # The text after the last line break is still being written.
        lines = Path(self.path, "metrics.jsonl").read_bytes().split(b"\n")[:-1]
        return [json.loads(line) for line in lines]

    def evaluate(
        self, data: Data, *, overrides: Settings | None = None, **options: object
    ) -> dict[str, Any]:
        """As `Model.evaluate`, for the model that `export` would write."""
        return evaluate(self.path, data, overrides, options)

    def export(
        self,
        to: PathOrUrl,
        *,
        eval: Data = (),
        overrides: Settings | None = None,
        progress: bool = True,
        **options: object,
    ) -> str:
        """Writes a model, and returns its path. `options` are those of `psctl export-model`."""
        target = absolute(to)
        with temporary_paths(eval) as paths:
            arguments = flags({"to": target, "eval": paths, **options}, overrides)
            _process.run(["export-model", self.path, *arguments], progress, shows_output=True)
        return target


def init(
    data: Data, label: str | int | Sequence[str], *, overrides: Settings | None = None
) -> dict[str, Any]:
    """Returns the job that `psctl init` writes. For frames it has no data.train."""
    if not isinstance(label, str | int | list | tuple):
        raise TypeError(f"label: expected a column's name or a list, not a {type(label).__name__}")
    labels = [label] if isinstance(label, str | int) else label
    with temporary_paths(data) as paths:
        job = tomllib.loads(_process.run(["init", *paths, *flags({"label": labels}, overrides)]))
    if not all(isinstance(part, str | os.PathLike) for part in parts_of(data)):
        del job["data"]["train"]
    return job


def _remove_unused(frames: list[Path], output: Path) -> None:
    """Removes the frames of a job that was refused, and so never became the run's."""
    resolved = output / "resolved-job.toml"
    job = resolved.read_text(errors="replace") if resolved.exists() else ""
    for frame in frames:
        if frame.name not in job:
            frame.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        (output / "frames").rmdir()


def train(
    job: PathOrUrl | Settings,
    data: Data | None = None,
    *,
    eval: Data | None = None,
    output: PathOrUrl | None = None,
    overrides: Settings | None = None,
    restart: bool = False,
    progress: bool = True,
    **options: object,
) -> Run:
    """Trains a job, or resumes it, as `psctl train` does. Ctrl-C saves what has been trained.

    Args:
        job: A job file, or the same as a dict, whose paths start at the current directory.
        data: Replaces the job's data.train. Frames are stored in the run directory.
        eval: Replaces the job's data.eval.
        output: The run directory; by default runs/NAME for NAME.toml, and runs/job for a dict.
        overrides: Settings by their dotted keys, as in {"train.epochs": 2}.
        restart: Sets the run's checkpoints aside, and starts over.
        progress: Whether to show more than warnings on sys.stderr.
        options: Further options of the command, such as migrate=True.
    """
    if isinstance(job, Mapping):
        name, source, text = "job", "-", toml_document(job)
    else:
        source, text = absolute(job), ""
        name = os.path.basename(source).removesuffix(".toml")
    run = Run(os.path.join("runs", name) if output is None else output)
    if is_url(run.path):
        raise UsageError(f"output: {run.path} is not on a disk; export or publish there instead")
    folder = FrameFolder(Path(run.path, "frames"), durable=True)
    settings = dict(overrides or {})
    try:
        for key, given in (("data.train", data), ("data.eval", eval)):
            if given is not None:
                if key in settings:
                    raise UsageError(f"{key} is given twice: as an argument, and in overrides")
                settings[key] = folder.paths(given)
        arguments = flags({"output": run, "restart": restart, **options}, settings)
        _process.run(["train", source, *arguments], progress, text, shows_output=True)
    except BaseException as error:
        _remove_unused(folder.added, Path(run.path))
        if isinstance(error, Error):
            # The lines of a dict's text mean nothing to the user.
            error.args = (re.sub(r"^-(:\d+)?: ", "", str(error)),)
        raise
    return run
