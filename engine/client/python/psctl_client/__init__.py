"""Keeps a model's parameters on psctl's servers, as NumPy arrays. See `man psctl-client`."""

import ctypes
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["Client", "Error", "Lost", "Table", "key"]


class Error(RuntimeError):
    """A call has failed. A wrong one raises ValueError instead, and changes nothing."""


class Lost(Error):
    """A server was lost. Go on with `begin_init`, which waits for it."""


class Table(NamedTuple):
    dim: int
    counts: int
    inputs: int


class _Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("servers", ctypes.c_char_p),
        ("secret", ctypes.c_char_p),
        ("deadline_seconds", ctypes.c_double),
    )


class _Parameter(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("values", ctypes.c_void_p), ("count", ctypes.c_size_t))


def _load() -> ctypes.CDLL:
    # It lies beside the tree in a wheel, and in lib/python3/dist-packages of any other tree, unless
    # it has been copied elsewhere.
    name = "libpsctl_client.so.1"
    packages = Path(__file__).resolve().parent.parent
    places = (packages / "psctl/lib" / name, packages.parent.parent / name)
    library = ctypes.CDLL(next((str(place) for place in places if place.exists()), name))
    library.psctl_client_error.restype = ctypes.c_char_p
    library.psctl_client_key.restype = ctypes.c_uint64
    library.psctl_client_close.restype = library.psctl_client_stop_waiting.restype = None
    return library


_library = _load()


def _check(result: int) -> None:
    if result != 0:
        kind = {1: ValueError, 2: Lost}.get(result, Error)
        raise kind(_library.psctl_client_error().decode(errors="replace"))


def _text(text: str) -> bytes:
    if "\0" in text:
        raise ValueError(f"{text!r} has a NUL character")
    return text.encode()


def _pointer(array: NDArray[Any]) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def _keys(keys: ArrayLike) -> NDArray[np.uint64]:
    array = np.asarray(keys)
    if array.dtype.kind in "iu":
        return array.astype(np.uint64, order="C")
    # NumPy makes floats of a list with integers on both sides of 2^63, and loses their low bits.
    exact = np.asarray(keys, dtype=object)
    if not all(isinstance(k, int | np.integer) and -(2**63) <= int(k) < 2**64 for k in exact.flat):
        raise ValueError("keys must be integers of 64 bits")
    return np.array([int(k) % 2**64 for k in exact.flat], np.uint64).reshape(exact.shape)


def _shaped(name: str, values: ArrayLike, dtype: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    array = np.asarray(values, dtype, order="C")
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")
    return array


def key(id_space: str, value: str) -> int:
    """The key that psctl itself gives a value of the column `id_space`."""
    text = value.encode()
    return int(_library.psctl_client_key(_text(id_space), text, ctypes.c_size_t(len(text))))


class Client:
    """One trainer's link to the servers, for one thread at a time; see psctl/client.h.

    By default, the servers and the secret come from the same variables as psctl's own.
    """

    def __init__(
        self, servers: str | None = None, secret: str | None = None, deadline_seconds: float = 300
    ) -> None:
        self._handle = ctypes.c_void_p()
        texts = [None if text is None else _text(text) for text in (servers, secret)]
        options = _Options(ctypes.sizeof(_Options), *texts, deadline_seconds)
        _check(_library.psctl_client_open(ctypes.byref(options), ctypes.byref(self._handle)))

    def close(self) -> None:
        if self._handle:
            _library.psctl_client_close(self._handle)
            self._handle = ctypes.c_void_p()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def begin_init(self) -> bool:
        """Returns whether this client must initialise. If not, it waits for the one that does."""
        elected = ctypes.c_int()
        # Python handles Ctrl-C only between calls into C, so the wait is on another thread.
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(self._call, "begin_init", ctypes.byref(elected))
            try:
                waiting.result()
            finally:
                if not waiting.done():
                    _library.psctl_client_stop_waiting(self._handle)
        return elected.value != 0

    def init_parameter(self, name: str, values: ArrayLike) -> None:
        array = np.ascontiguousarray(values, np.float32)
        self._call("init_parameter", _text(name), _pointer(array), ctypes.c_size_t(array.size))

    def finish_init(self) -> None:
        self._call("finish_init")

    def send_gradients(self, gradients: Mapping[str, ArrayLike]) -> None:
        arrays = {name: np.ascontiguousarray(g, np.float32) for name, g in gradients.items()}
        self._call_with("send_gradients", arrays)

    def get_parameters(self, into: Mapping[str, NDArray[np.float32]]) -> None:
        """Overwrites each array with the parameter of its name."""
        for name, array in into.items():
            if array.dtype != np.float32 or not (
                array.flags.c_contiguous and array.flags.writeable
            ):
                raise ValueError(f"{name} needs a writable, contiguous array of float32")
        self._call_with("get_parameters", into)

    def table(self, name: str) -> Table:
        sizes = [ctypes.c_size_t() for _ in Table._fields]
        self._call("describe_table", _text(name), *map(ctypes.byref, sizes))
        return Table(*(size.value for size in sizes))

    def pull(self, table: str, keys: ArrayLike, counts: bool = False) -> NDArray[np.float32]:
        """For each key, its scalar weight and its vector; with `counts`, after its counts."""
        shape, array = self.table(table), _keys(keys)
        rows = np.empty((*array.shape, shape.counts + 1 + shape.dim), np.float32)
        self._call(
            "pull", _text(table), _pointer(array), ctypes.c_size_t(array.size), _pointer(rows)
        )
        return rows if counts else rows[..., shape.counts :].copy()

    def push(
        self, table: str, keys: ArrayLike, gradients: ArrayLike, inputs: ArrayLike | None = None
    ) -> None:
        """`gradients` are shaped like a pull of `keys`. Without `inputs`, each key is one show."""
        shape, array = self.table(table), _keys(keys)
        values = _shaped("gradients", gradients, np.float32, (*array.shape, 1 + shape.dim))
        given = None
        if inputs is not None:
            given = _shaped("inputs", inputs, np.float64, (*array.shape, shape.inputs))
        self._call(
            "push",
            _text(table),
            _pointer(array),
            ctypes.c_size_t(array.size),
            _pointer(values),
            None if given is None else _pointer(given),
        )

    def save(self) -> None:
        self._call("save")

    def _call(self, name: str, *arguments: object) -> None:
        if not self._handle:
            raise ValueError("the client is closed")
        _check(getattr(_library, "psctl_client_" + name)(self._handle, *arguments))

    def _call_with(self, name: str, arrays: Mapping[str, NDArray[np.float32]]) -> None:
        items = [
            _Parameter(_text(each), array.ctypes.data, array.size) for each, array in arrays.items()
        ]
        self._call(name, (_Parameter * len(items))(*items), ctypes.c_size_t(len(items)))
