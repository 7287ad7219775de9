"""Calls the functions of c_api.cc."""

import ctypes
import functools
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from psctl._errors import Error, UsageError
from psctl._tree import PREFIX

_INVALID_ARGUMENT = 1

# The type of each function's result, and then those of its arguments.
_FUNCTIONS: dict[str, list[Any]] = {
    "Error": [c_char_p],
    "Load": [c_int, c_char_p, c_char_p, c_void_p, c_int, c_size_t, c_void_p],
    "FreeModel": [None, c_void_p],
    "Directory": [c_char_p, c_void_p],
    "CheckStillStored": [c_int, c_void_p],
    "Names": [c_int, c_void_p, c_void_p],
    "BeginScoring": [c_int, c_void_p, c_void_p, c_void_p],
    "Score": [c_int, c_void_p, c_void_p, c_size_t, c_void_p],
    "Warning": [c_int, c_void_p, c_void_p],
    "EndScoring": [None, c_void_p],
    "FindFeature": [c_int, c_void_p, c_char_p, c_void_p, c_void_p],
    "Embeddings": [c_int, c_void_p, c_size_t, *[c_void_p] * 2, *[c_int64] * 2, *[c_void_p] * 3],
}

# Returns the struct in one of Arrow's capsules, which goes on owning it.
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def _function(name: str) -> Any:
    function = ctypes.CDLL(str(PREFIX / "lib/psctl/modules/python.so"))["PsctlPython" + name]
    function.restype, *arguments = _FUNCTIONS[name]
    function.argtypes = arguments
    return function


def call(name: str, *arguments: object) -> Any:
    """Other Python threads run meanwhile."""
    function = _function(name)
    result = function(*arguments)
    if function.restype is c_int and result != 0:
        kind = UsageError if result == _INVALID_ARGUMENT else Error
        raise kind(call("Error").decode(errors="replace"))
    return result


def call_for_text(name: str, *arguments: object) -> str:
    text = c_char_p()
    call(name, *arguments, ctypes.byref(text))
    return (text.value or b"").decode(errors="replace")


def c_text(text: str) -> bytes:
    if "\0" in text:
        raise UsageError(f"{text!r} has a NUL character")
    return text.encode(errors="surrogateescape")
