"""What one run of a tool has measured."""

import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from testbed.sandbox import Sandbox


@dataclass
class Figure:
    value: float
    p99: float | None = None  # Set only for a latency.
    cores: float = 0  # How many cores the two ends and the kernel kept busy.


Measure = Callable[[Sandbox], Figure]


def busy_seconds() -> float:
    """Returns the total busy time of the cores that this process may run on. Interrupt time is
    included, and the hypervisor's steal time is not."""
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    ticks = sum(int(row[column]) for row in rows if row[0] in ours for column in (1, 2, 3, 6, 7))
    return ticks / os.sysconf("SC_CLK_TCK")


def take(measure: Measure, build: Path) -> Figure:
    """Runs one measurement and samples the CPU load. Tools idle while they start and end, so the
    load is the median of the busier half of the samples."""
    loads = []
    with Sandbox(build) as sandbox, ThreadPoolExecutor() as pool:
        running = pool.submit(measure, sandbox)
        while not running.done():
            start, before = time.monotonic(), busy_seconds()
            if wait([running], timeout=0.2).not_done:
                loads.append((busy_seconds() - before) / (time.monotonic() - start))
        figure = running.result()
    figure.cores = statistics.median(sorted(loads)[len(loads) // 2:] or [0])
    return figure
