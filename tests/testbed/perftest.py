"""Runs the stock perftest tools, and reads their results."""

import re
from dataclasses import dataclass

from .links import Pair
from .sandbox import Word


@dataclass
class Result:
    size: int
    iterations: int
    value: float  # Average Gbit/s, or the median latency in microseconds.


def perftest(pair: Pair, tool: str, *arguments: Word) -> Result:
    """The result for the last size."""
    is_bandwidth = tool.endswith("_bw")
    units = ["--report_gbits"] if is_bandwidth else []
    lines = pair.run(tool, "-F", "-p", "{port}", *units, *arguments).splitlines()
    row = [line.split() for line in lines if re.match(r" *\d+ +\d+ ", line)][-1]
    return Result(int(row[0]), int(row[1]), float(row[3 if is_bandwidth else 4]))
