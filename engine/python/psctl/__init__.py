"""Trains and runs click-through-rate models, from files or data frames. See psctl-python(7)."""

from psctl._errors import DataWarning, Error, UsageError
from psctl._model import Embeddings, Model, load
from psctl._run import Run, init, train
from psctl._server import Server, serve
from psctl._tree import PREFIX, read_version

__all__ = [
    "PREFIX",
    "DataWarning",
    "Embeddings",
    "Error",
    "Model",
    "Run",
    "Server",
    "UsageError",
    "init",
    "load",
    "serve",
    "train",
]
__version__ = read_version()
