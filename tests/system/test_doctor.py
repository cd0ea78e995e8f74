"""verbena doctor, on a sound machine and on broken ones."""

import re
from pathlib import Path

import pytest

from testbed.links import VETH, udp_pair
from testbed.puppet import Puppet

pytestmark = pytest.mark.uninstrumented


def findings(job, status):
    assert job.wait() == status, job
    rows = re.findall(r"^(\w+) +(.{15}) (.*)", job.stdout, re.M)
    return {topic.strip(): f"{verdict} {text}" for verdict, topic, text in rows}


def test_a_sound_machine_passes(sandbox):
    found = findings(sandbox.new_host().start(sandbox.verbena, "doctor"), 0)
    assert list(found) == ["libibverbs", "shared memory", "ptrace", "socket buffers", "port",
                           "GID 0", "DPDK", "transfer"]
    assert re.fullmatch(r"ok /\S+ has the layout of rdma-core \d+( to \d+)?", found["libibverbs"])
    assert all(found[topic].startswith("ok") for topic in ("port", "DPDK", "transfer"))


def test_a_read_only_dev_shm_fails_with_its_cure(sandbox):
    host = sandbox.with_own_mounts(sandbox.new_host())
    host.configure("mount", "-t", "tmpfs", "-o", "ro", "none", "/dev/shm")
    found = findings(host.start(sandbox.verbena, "doctor"), 1)
    assert re.match("FAIL .*Read-only.*mount a writable tmpfs", found["shared memory"])
    assert found["transfer"].startswith("FAIL")


def test_a_taken_port_and_a_missing_carrier_are_named(sandbox):
    pair = udp_pair(sandbox)
    Puppet(pair.client).connect(Puppet(pair.server))
    command = [sandbox.verbena, "doctor", "--netdev", VETH]
    assert "has UDP port 4791" in findings(pair.server.host.start(*command), 0)["port"]
    pair.client.host.configure("ip", "link", "set", VETH, "down")
    assert "has no carrier" in findings(pair.server.host.start(*command), 1)["port"]


def test_a_gid_0_that_cannot_reach_other_hosts_is_noticed(sandbox):
    host = udp_pair(sandbox).server.host
    command = [sandbox.verbena, "doctor", "--netdev", VETH]
    assert findings(host.start(*command), 0)["GID 0"] == "ok it is fe80::1"
    host.configure("ip", "addr", "del", "fe80::1/64", "dev", VETH)
    assert re.match("note .* no usable link-local .* -g 1",
                    findings(host.start(*command), 0)["GID 0"])


def test_dpdk_is_optional_until_it_is_asked_for(sandbox):
    (sandbox.folder / "lib/verbena/libverbena-dpdk.so").unlink()
    found = findings(sandbox.run_verbena("doctor"), 0)
    assert re.match("note .*install verbena-dpdk", found["DPDK"])
    job = sandbox.run_verbena("doctor", "--dpdk", "net_null", "--addr", "198.18.0.1/24")
    assert findings(job, 1)["DPDK"].startswith("FAIL")


def test_a_transfer_that_fails_is_reported(sandbox):
    found = findings(sandbox.run_verbena("doctor", "--fault", "loss=100%"), 1)
    assert "retry counter exceeded" in found["transfer"]


def copy_libibverbs(sandbox, name, change=lambda code: code):
    """Returns the environment in which programs load the copy."""
    system = re.search(r"/\S*libibverbs\S*", sandbox.here.configure("ldd", "bin/puppet"))[0]
    (sandbox.folder / name).write_bytes(change(Path(system).read_bytes()))
    if name != "libibverbs.so.1":
        (sandbox.folder / "libibverbs.so.1").symlink_to(name)
    return {"LD_LIBRARY_PATH": str(sandbox.folder)}


@pytest.mark.parametrize("name", ["libibverbs.so.1", "libibverbs.so.1.99.99.0",
                                  "libibverbs.so.1.18.65.0"])
def test_the_name_of_libibverbs_file_does_not_matter(sandbox, name):
    found = findings(sandbox.run_verbena("doctor", env=copy_libibverbs(sandbox, name)), 0)
    assert found["libibverbs"].startswith(f"ok {sandbox.folder / name} has the layout")
    assert found["transfer"].startswith("ok")


def test_a_copy_with_another_soname_is_served(sandbox):
    """Python's wheels bring such copies."""
    copy_libibverbs(sandbox, "libibverbs-1.so",
                    lambda code: code.replace(b"libibverbs.so.1\0", b"libibverbs-1.so\0"))
    script = """
import ctypes
count = ctypes.c_int()
ctypes.CDLL("./libibverbs-1.so").ibv_get_device_list(ctypes.byref(count))
print(count.value)
"""
    assert sandbox.run_verbena("run", "--", "python3", "-c", script).finish().stdout == "1\n"


def test_an_unknown_layout_is_refused_by_name_and_the_program_lives(sandbox):
    env = copy_libibverbs(sandbox, "libibverbs.so.1.99.99.0", lambda code: re.sub(
        rb"verbs_register_driver_\d\d", b"verbs_register_driver_99", code))
    refusal = 'libibverbs.so.1.99.99.0" is not supported, as its private ABI is unknown'
    assert refusal in findings(sandbox.run_verbena("doctor", env=env), 1)["libibverbs"]
    job = sandbox.run_verbena("run", "ibv_devices", env=env)
    assert job.wait() >= 0 and refusal in job.stderr and "verbena0" not in job.stdout
