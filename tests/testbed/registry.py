"""Looks into verbena's registry, to learn when a stock server is ready for its client."""

import struct
from collections.abc import Iterator
from pathlib import Path

# The layout of the registry's records, as in datapath/fabric/registry_file.hpp and
# record_table.hpp.
RECORDS_AT = 1024
RECORD = struct.Struct("=I28x")
LISTENERS = {3, 4}


def family_of(pid: int) -> Iterator[int]:
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from family_of(int(child))


def has_cm_listener(pid: int) -> bool:
    """Returns whether the registry of this process, or of a descendant, lists a CM listener."""
    try:
        return any(kind in LISTENERS
                   for member in family_of(pid) for file in Path(f"/proc/{member}/fd").iterdir()
                   if str(file.readlink()).startswith(("/dev/shm/verbena", "/memfd:verbena-reg"))
                   for (kind,) in RECORD.iter_unpack(file.read_bytes()[RECORDS_AT:]))
    except OSError:  # A descriptor has just been closed.
        return False
