"""Turns Python's values into the command's arguments and into TOML."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from psctl._errors import UsageError

PathOrUrl: TypeAlias = str | os.PathLike[str]
Settings: TypeAlias = Mapping[str, Any]


def is_url(path: str) -> bool:
    return re.match(r"[\w-]+://", path, re.ASCII) is not None


def absolute(path: PathOrUrl) -> str:
    """A path that survives a change of directory, and cannot be mistaken for an option."""
    text = os.fspath(path)
    if not text or "\0" in text:
        raise UsageError(f"{text!r} is not a path")
    return text if is_url(text) or os.path.isabs(text) else os.path.join(os.getcwd(), text)


def toml_value(value: object, place: str) -> str:
    """Formats a value on one line. `place` names it in an error."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif hasattr(value, "tolist"):  # NumPy's numbers and arrays, and pandas' indexes.
        value = value.tolist()
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    if isinstance(value, bool | int | float):
        return repr(value).lower()
    if isinstance(value, Mapping):
        return "{" + ", ".join(_toml_entries(value, place + ".")) + "}"
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        items = (toml_value(item, f"{place}.{i}") for i, item in enumerate(value))
        return "[" + ", ".join(items) + "]"
    raise UsageError(f"{place}: a setting cannot be {value!r}")


def _toml_entries(table: Settings, prefix: str) -> list[str]:
    return [
        f"{toml_value(str(key), prefix)} = {toml_value(value, f'{prefix}{key}')}"
        for key, value in table.items()
    ]


def toml_document(table: Settings) -> str:
    return "".join(entry + "\n" for entry in _toml_entries(table, ""))


def assignments(overrides: Settings | None) -> list[str]:
    """The values for --set."""
    return [f"{key}={toml_value(value, key)}" for key, value in (overrides or {}).items()]


def flags(options: Mapping[str, object], overrides: Settings | None = None) -> list[str]:
    """Spells min_score=1 as --min-score 1. True is a bare flag, and a list repeats its flag."""
    words = []
    for name, given in [*options.items(), ("set", assignments(overrides))]:
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
                # After a bare "=", the command would take the next word as the value.
                words += [f"{flag}={text}"] if text else [flag, text]
    return words
