"""rdma-core's own tests, unmodified, from Debian's package."""

import gzip
import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

from testbed.links import udp_pair

SUITE = Path("/usr/share/doc/rdma-core/tests")
MANUAL = Path(__file__).parents[2] / "docs" / "verbs.md"


def unpack_suite(folder):
    """Leaves out the tests for one vendor's adapters and for GPUs."""
    folder.mkdir()
    for path in SUITE.iterdir():
        if not path.name.startswith(("test_mlx5", "test_efa", "test_cuda")):
            data = path.read_bytes()
            (folder / path.name.removesuffix(".gz")).write_bytes(
                gzip.decompress(data) if path.suffix == ".gz" else data)


@pytest.mark.uninstrumented
@pytest.mark.slow
def test_the_suite_passes_and_the_manual_explains_each_skip(sandbox):
    unpack_suite(sandbox.folder / "tests")
    job = udp_pair(sandbox).server.start(
        "/usr/bin/python3", "tests/run_tests.py", "--dev", "verbena0", "--gid", 1, "-v").finish()
    # Each test's name is followed by whatever it prints, which ends in its result.
    parts = re.split(r"^\w+ \(tests\.(\S+)\)", job.stderr, flags=re.M)
    names, outputs = parts[1::2], parts[2::2]
    skipped = [name for name, output in zip(names, outputs) if re.search("skipped ['\"]", output)]
    print(f"{len(names) - len(skipped)} of {len(names)} tests pass")
    assert len(names) >= 170  # That of release 44.
    assert job.stderr.endswith(f"OK (skipped={len(skipped)})\n")
    assert len(names) - len(skipped) >= 135
    assert len([name for name in set(names) - set(skipped) if "test_rdmacm." in name]) == 10

    rows = re.findall(r"^\| (`test_.*?) \|", MANUAL.read_text(), re.M)
    explained = [pattern for row in rows for pattern in re.findall(r"`(.*?)`", row)]
    assert [name for name in skipped if not any(fnmatch(name, one) for one in explained)] == []
