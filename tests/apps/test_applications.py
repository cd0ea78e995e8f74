"""Each block of docs/applications.md, and the recipes for Open MPI with today's releases."""

import json
import os
import re
import subprocess

import pytest

from testbed.links import one_host_pair
from testbed.recipes import blocks_of
from testbed.sandbox import CHECKOUT, DROP_PRIVILEGES

RECIPES, APPLICATIONS = blocks_of("recipes.md"), blocks_of("applications.md")
DATA_SIZE = 16 << 20


@pytest.fixture
def host(sandbox):
    """A host on which apps/ has what `./dev apps` has got."""
    host = sandbox.with_own_mounts(one_host_pair(sandbox).server.host)
    (sandbox.folder / "apps").mkdir()
    host.configure("mount", "--bind", sandbox.build / "apps", sandbox.folder / "apps")
    (sandbox.folder / "data").write_bytes(os.urandom(DATA_SIZE))
    return host


def run(host, prefix, script, env=None):
    """Returns the script's output, and the bytes that its processes received through verbena."""
    folder = host.sandbox.folder
    counters = folder / "counters.jsonl"
    path = f"$PWD/bin:$PWD/apps/{prefix}/bin:$PWD/apps/{prefix}/sbin:$PATH"
    # The process namespace ends any daemon that a failed script leaves behind.
    job = host.start_as_admin(
        "unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "timeout", 600,
        *DROP_PRIVILEGES,
        "sh", "-exc", f"PATH={path}\n{RECIPES['Recipes']}{script}",
        env={"VERBENA_COUNTERS": str(counters), "TMPDIR": str(folder), **(env or {})}).finish()
    return job.stdout, sum(json.loads(line)["links"]["shm"]["rcvd_bytes"]
                           for line in counters.read_text().splitlines())


def compile_mpi_check(sandbox, mpi):
    prefix = sandbox.folder / "apps" / mpi
    real = sandbox.build / "apps" / mpi
    subprocess.run(["g++", "-std=c++20", CHECKOUT / "tests/programs/mpi_check.cpp", "-lmpi",
                    f"-I{real}/include", f"-L{real}/lib", f"-Wl,-rpath,{prefix}/lib",
                    "-o", sandbox.folder / "my_program"], check=True)


def test_ceph(host):
    plugins = f"{host.sandbox.folder}/apps/debian/usr/lib/x86_64-linux-gnu"
    env = {"CEPH_ARGS": f"--erasure-code-dir={plugins}/ceph/erasure-code "
                        f"--osd-class-dir={plugins}/rados-classes"}
    assert run(host, "debian/usr", APPLICATIONS["Ceph"], env)[1] > DATA_SIZE


@pytest.mark.parametrize("title", ["QEMU", "iSER"])
def test_a_copy_arrives_whole(host, title):
    assert run(host, "debian/usr", APPLICATIONS[title])[1] > DATA_SIZE


def test_pytorch(host):
    assert run(host, "pytorch", APPLICATIONS["PyTorch"])[1] > DATA_SIZE


def test_mpich(sandbox, host):
    compile_mpi_check(sandbox, "mpich")
    output, received = run(host, "mpich", APPLICATIONS["MPICH"])
    assert output.count("4 ranks agree") == 2 and received > 2 * 4 * 3 * 800_000


@pytest.mark.parametrize("script", [
    RECIPES["Open MPI"], "mpirun -np 8 --oversubscribe verbena run -- ./my_program",
    "verbena run -- mpirun -np 8 --oversubscribe ./my_program"], ids=["recipes", "plain", "outer"])
def test_open_mpi(sandbox, host, script):
    compile_mpi_check(sandbox, "openmpi")
    output, received = run(host, "openmpi", script)
    jobs = len(re.findall("mpirun", script))
    assert output.count("8 ranks agree") == jobs and received > jobs * 8 * 7 * 800_000


@pytest.mark.parametrize("title", ["UCX", "libfabric"])
def test_the_recipes_with_current_libraries(host, title):
    assert run(host, "openmpi", RECIPES[title] + "wait $!")[1] > 0
