"""verbena beside kernel rxe, both inside one emulated machine. The ratios are only indicative."""

import math
import statistics
import sys
from pathlib import Path
from typing import Any

from testbed.guest import Guest
from testbed.links import finish_both
from testbed.perftest import read_result
from testbed.sandbox import Sandbox, Word, free_port

CASES: list[tuple[str, str, list[Word]]] = [
    ("ib_write_bw", "Gbit/s", ["-s", 64 << 10, "-n", 500, "--report_gbits"]),
    ("ib_send_lat", "us", ["-s", 8, "-n", 2000]),
]


def run(guest: Guest, device: str, tool: str, arguments: list[Word]) -> float:
    launcher = ["bin/verbena", "run", "--"] if device == "verbena0" else []
    for _ in range(3):  # Under emulation, perftest now and then reports zero or infinity.
        port = free_port()
        command: list[Word] = [*launcher, tool, "-F", "-d", device, "-x", 1, "-p", port, *arguments]
        guest.wait_for_listener(server := guest.start(*command), port)
        output = finish_both(server, guest.start(*command, "127.0.0.1"))
        if 0 < (value := read_result(output, tool.endswith("_bw")).value) < math.inf:
            return value
    raise RuntimeError(f"{tool} on {device} gives no figure:\n{output}")


def report(build: Path, pairs: int) -> list[dict[str, Any]]:
    results = []
    with Sandbox(build) as sandbox:
        guest = Guest(sandbox, build / "kernels/trixie")
        for tool, unit, arguments in CASES:
            samples = []
            for number in range(1, pairs + 1):
                samples.append([run(guest, name, tool, arguments) for name in ("verbena0", "rxe0")])
                print(f"{tool} in the VM {number}/{pairs}", file=sys.stderr)
            one, other = (statistics.median(column) for column in zip(*samples))
            ratios = [first / second for first, second in samples]
            print(f"{tool}: {one:.3g} against rxe's {other:.3g} {unit}, indicative ratio "
                  f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})")
            results.append({"tool": tool, "unit": unit, "verbena": one, "rxe": other,
                            "ratios": ratios})
    return results
