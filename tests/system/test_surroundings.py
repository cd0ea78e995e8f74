"""The debuggers, sanitizers, containers and hosts in which users run their programs."""

import re

import pytest

from testbed.links import SERVER_IP, finish_both, one_host_pair

pytestmark = pytest.mark.uninstrumented


def rping_under(sandbox, *wrapper):
    pair = one_host_pair(sandbox)
    common = [*wrapper, "rping", "-C", 5, "-V", "-v", "-a", SERVER_IP]
    server = pair.server.start(*common, "-s")
    server.wait_for_cm_listener()
    client = pair.client.start(*common, "-c")
    assert finish_both(server, client).count("ping data") == 5
    return server, client


def test_under_gdb(sandbox):
    rping_under(sandbox, "gdb", "-q", "-batch", "-return-child-result", "-ex", "run", "--args")


@pytest.mark.slow
def test_under_valgrind(sandbox):
    for job in rping_under(sandbox, "valgrind", "-q", "--error-exitcode=9"):
        assert "==" not in job.stderr


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_program_that_is_built_with_a_sanitizer(sandbox, sanitizer):
    """Our libraries are not instrumented, so they must give it no cause for a report."""
    job = sandbox.run_verbena("run", "--", f"bin/threads_with_{sanitizer}_sanitizer").finish()
    assert job.stderr == ""


def test_libibverbs_can_be_loaded_late_and_privately(sandbox):
    script = """
import ctypes
verbs = ctypes.CDLL("libibverbs.so.1", ctypes.RTLD_LOCAL)
verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
verbs.ibv_open_device.restype = ctypes.c_void_p
device = ctypes.c_void_p(verbs.ibv_get_device_list(None)[0])
print(verbs.ibv_close_device(ctypes.c_void_p(verbs.ibv_open_device(device))))
"""
    assert sandbox.run_verbena("run", "--", "python3", "-c", script).finish().stdout == "0\n"


def test_a_container_with_no_capability_a_read_only_root_and_no_sysfs(sandbox):
    script = """
        grep -q 'CapEff:.0*$' /proc/self/status
        test ! -w .
        rping -s -a 127.0.0.1 -C 5 -V &
        for _ in $(seq 1000); do
            rping -c -a 127.0.0.1 -C 5 -V -v | grep data && break
            sleep 0.1
        done
        wait $!
    """
    job = sandbox.new_host().start_as_admin(
        "bwrap", "--die-with-parent", "--unshare-pid", "--cap-drop", "ALL", "--ro-bind", "/", "/",
        "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/sys", "--remount-ro", "/sys",
        sandbox.verbena, "run", "--", "sh", "-ec", script)
    assert job.finish().stdout.count("ping data") == 5


def test_shell_tools_read_the_devices_sysfs(sandbox):
    script = """
        cd /; device=/sys/class/infiniband/verbena0
        ls $device/device/net
        cat $device/ports/1/gids/1 $device/ports/*/link_layer
        awk 1 $device/node_type
        test -c /dev/infiniband/rdma_cm
        test -e $device/nothing || echo none
    """
    job = one_host_pair(sandbox).server.start("sh", "-ec", script).finish()
    assert job.stdout.splitlines() == [
        "veth0", "0000:0000:0000:0000:0000:ffff:c612:0001", "Ethernet", "1: CA", "none"]


def test_the_kernels_devices_are_listed_beside_ours(sandbox):
    """These are only files. `./dev interop` uses a real device beside ours."""
    script = """
        mount -t tmpfs none /sys/class; cd /sys/class
        mkdir -p infiniband/real0 infiniband_verbs/uverbs0
        echo real0 >infiniband_verbs/uverbs0/ibdev
        "$0" run -- sh -ec 'echo /sys/class/infiniband/*; cat /sys/class/infiniband_verbs/*/ibdev
                            ibv_devinfo'
    """
    job = sandbox.new_host().start_as_admin("unshare", "--mount", "sh", "-ec", script,
                                            sandbox.verbena).finish()
    assert re.findall(r"real0|verbena0", job.stdout) == ["real0", "verbena0"] * 2 + ["verbena0"]
