"""Runs the stock perftest tools, and reads their results."""

import math
import re
from dataclasses import dataclass

from .links import Pair
from .sandbox import Word


@dataclass
class Result:
    size: int
    iterations: int
    value: float  # Average Gbit/s, or the median latency in microseconds.
    messages: float  # Millions a second. Set only by a bandwidth test.
    p99: float  # In microseconds. Set only by a latency test.


def perftest(pair: Pair, tool: str, *arguments: Word) -> Result:
    """Runs the tool on both sides, and returns the result for the last message size."""
    is_bandwidth = tool.endswith("_bw")
    units = ["--report_gbits"] if is_bandwidth else []
    return read_result(pair.run(tool, "-F", "-p", "{port}", *units, *arguments), is_bandwidth)


def read_result(output: str, is_bandwidth: bool) -> Result:
    row = [line.split() for line in output.splitlines() if re.match(r" *\d+ +\d+ ", line)][-1]
    size, iterations = int(row[0]), int(row[1])
    if is_bandwidth:
        return Result(size, iterations, float(row[3]), float(row[4]), math.nan)
    return Result(size, iterations, float(row[4]), math.nan, float(row[7]))
