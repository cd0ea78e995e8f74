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
    p99: float | None = None  # Of a latency.
    cores: float = 0  # Kept busy by both ends and the kernel.


Measure = Callable[[Sandbox], Figure]


def busy_seconds() -> float:
    """Of the cores that we may use. Interrupts count, and what the hypervisor takes does not."""
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    ticks = sum(int(row[column]) for row in rows if row[0] in ours for column in (1, 2, 3, 6, 7))
    return ticks / os.sysconf("SC_CLK_TCK")


def take(measure: Measure, build: Path) -> Figure:
    """Tools idle while they start and end, so the cores are those of the busier half of the run."""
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
