"""Collects how far psctl's numbers are from Paddle's."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy

# Paddle computes in float32, and saves six digits, which alone can be 5e-6 off.
TOLERANCE = 1e-5


class Report:
    def __init__(self, title: str) -> None:
        self.title = title
        self.values = 0
        self.largest: dict[str, float] = {}
        self.failures: list[str] = []

    def require(self, holds: bool, failure: str) -> None:
        if not holds:
            self.failures.append(failure)

    def compare(self, name: str, paddle: Sequence[Any], psctl: Sequence[Any]) -> None:
        """A difference counts relative to the largest magnitude in Paddle's column."""
        expected, found = numpy.array(paddle, float), numpy.array(psctl, float)
        gap = math.inf
        if expected.shape == found.shape and numpy.isfinite(expected - found).all():
            scales = numpy.abs(expected).max(axis=0, initial=1e-30)
            gap = float((numpy.abs(expected - found) / scales).max(initial=0))
        self.values += expected.size
        self.largest[name] = max(gap, self.largest.get(name, 0))

    def finish(self) -> bool:
        """Prints the verdict, and returns whether all agreed."""
        self.require(self.values > 0, "nothing was compared")
        for name, gap in self.largest.items():
            self.require(gap <= TOLERANCE, f"{name} differs by {gap:.1e}")
        gap, name = max(((gap, name) for name, gap in self.largest.items()), default=(0, ""))
        verdict = "DISAGREES" if self.failures else "ok"
        print(f"{self.title:30} {self.values:5} values, at most {gap:.1e} ({name}) {verdict}")
        for failure in dict.fromkeys(self.failures):
            print(f"  {failure}")
        sys.stdout.flush()
        return not self.failures
