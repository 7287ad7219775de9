"""These tests use the installed wheel. Run them through `./setup.sh python`."""

import os
import sys
from pathlib import Path

import pandas
import psctl
import pytest
from support import JOB, SHARE


@pytest.fixture(autouse=True)
def fresh_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="session")
def sample():
    return pandas.read_csv(SHARE / "data/sample-train.csv.gz")


@pytest.fixture(scope="session")
def exported(sample, tmp_path_factory):
    """The path of a model of the sample, which tests must not change."""
    directory = tmp_path_factory.mktemp("sample")
    return psctl.train(JOB, sample, output=directory / "run").export(directory / "model")
