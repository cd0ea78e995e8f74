"""Finds out whether the two cores share a cache. A hypervisor may move them at any time, without
telling the guest."""

import os
import subprocess
from pathlib import Path

# A cache line's round trip takes about 70 ns between cores that share a cache, and 250 or more
# between others.
LONGEST_NEAR_TRIP = 160

NEAR, FAR, ONE_CORE = "near", "far", "one core"


def current(build: Path) -> str:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) == 1:
        return ONE_CORE
    trip = int(subprocess.check_output([build / "bin/line_trip", *map(str, cores[:2])]))
    return NEAR if trip <= LONGEST_NEAR_TRIP else FAR
