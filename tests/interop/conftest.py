"""Boots a guest that has Linux's rdma_rxe, on a tap device in a network namespace of its own."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from testbed.sandbox import Host, Sandbox

HERE = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default="build", help="the build folder to test")
    parser.addoption("--kernel", type=Path, help="where Debian's kernel package is unpacked")


class Guest:
    TAP = "tap0"
    HOST_IP = "198.18.0.1"
    IP = "198.18.0.2"

    def __init__(self, sandbox, kernel):
        self.host = sandbox.new_host()
        self.host.configure("ip", "tuntap", "add", self.TAP, "mode", "tap")
        self.host.configure("ip", "link", "set", self.TAP, "addrgenmode", "none", "up")
        self.host.configure("ip", "addr", "add", f"{self.HOST_IP}/24", "dev", self.TAP)
        self.host.configure("ip", "addr", "add", "fe80::1/64", "dev", self.TAP, "nodad")

        (image,) = kernel.glob("boot/vmlinuz-*")
        modprobe = ["/sbin/modprobe", "-C", "/dev/null", "-d", str(kernel),
                    "-S", image.name.removeprefix("vmlinuz-"), "-a"]
        main = f"""
            export PATH=/usr/bin:/bin:/usr/sbin:/sbin
            {shlex.join(modprobe)} virtio_net crc32_generic rdma_rxe rdma_ucm
            echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
            ip link set lo up; ip link set eth0 up; ip addr add {self.IP}/24 dev eth0
            rdma link add rxe0 type rxe netdev eth0
            ulimit -l unlimited; cd {shlex.quote(str(sandbox.folder))}
            exec /usr/bin/python3 {shlex.quote(str(HERE / "agent.py"))} serve"""
        self.host.start_as_admin(
            "qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-m", "2G",
            "-accel", "tcg", "-cpu", "max", "-smp", 2, "-serial", "stdio", "-kernel", image,
            "-initrd", make_initrd(sandbox.folder / "initrd", modprobe, main),
            "-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests",
            "-virtfs",
            "local,mount_tag=root,path=/,security_model=none,multidevs=remap,readonly=on",
            "-netdev", f"tap,id=net,ifname={self.TAP},script=no,downscript=no",
            "-device", "virtio-net-pci,netdev=net,romfile=").wait_for_output("the agent is ready")

    def start(self, *argv):
        return self.host.start_as_admin("python3", HERE / "agent.py", self.IP, *argv)

    def wait_until_shown(self, job, text, *command):
        job.wait_for(lambda: text in self.start(*command).finish().stdout, f"{text} shows")

    def wait_for_listener(self, job, port):
        self.wait_until_shown(job, f":{port} ", "ss", "-Htln")

    def wait_for_cm_listener(self, job):
        self.wait_until_shown(job, "LISTEN", "rdma", "resource", "show", "cm_id")


def make_initrd(folder, modprobe, main):
    for name in ("bin", "host", "modules"):
        (folder / name).mkdir(parents=True)
    shutil.copy("/bin/busybox", folder / "bin")
    shutil.copy(HERE / "early_init.sh", folder / "init")
    (folder / "main").write_text(main)
    needed = subprocess.check_output(
        [*modprobe, "--show-depends", "virtio_pci", "9pnet_virtio", "9p"], text=True).split()
    for order, module in enumerate(dict.fromkeys(word for word in needed if word.endswith(".ko"))):
        shutil.copy(module, folder / "modules" / f"{order:02}.ko")
    subprocess.run("find . | busybox cpio -o -H newc >../initrd.cpio", shell=True, cwd=folder,
                   check=True, stderr=subprocess.DEVNULL)
    return folder.with_suffix(".cpio")


@pytest.fixture(scope="session")
def guest(request):
    with Sandbox(request.config.getoption("--build").resolve()) as sandbox:
        yield Guest(sandbox, request.config.getoption("--kernel").resolve())


@pytest.fixture
def host(guest):
    """The guest's neighbour. Its jobs end with each test."""
    with Sandbox(guest.host.sandbox.build) as sandbox:
        yield Host(sandbox, guest.host.enter)
