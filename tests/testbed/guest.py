"""Boots a guest that has Linux's rdma_rxe, on a tap device in a network namespace of its own."""

import lzma
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .jobs import Job
from .sandbox import Sandbox, Word

HERE = Path(__file__).parent


class Guest:
    TAP = "tap0"
    HOST_IP = "198.18.0.1"
    IP = "198.18.0.2"

    def __init__(self, sandbox: Sandbox, kernel: Path, more_nics: Sequence[str] = ()) -> None:
        """Each of `more_nics` is a QEMU device. They use PCI slots from 11 and taps from tap1."""
        self.host = sandbox.new_host()
        nics: list[Word] = []
        for number, device in enumerate(["virtio-net-pci", *more_nics]):
            tap = f"tap{number}"
            self.host.configure("ip", "tuntap", "add", tap, "mode", "tap")
            self.host.configure("ip", "link", "set", tap, "addrgenmode", "none", "up")
            self.host.configure("ip", "addr", "add", f"198.18.{number}.1/24", "dev", tap)
            self.host.configure("ip", "addr", "add", "fe80::1/64", "dev", tap, "nodad")
            nics += ["-netdev", f"tap,id={tap},ifname={tap},script=no,downscript=no",
                     "-device", f"{device},netdev={tap},id=nic{number},addr={10 + number},romfile="]

        self.suite = kernel.name
        (image,) = kernel.glob("boot/vmlinuz-*")
        self.modprobe = ["/sbin/modprobe", "-C", "/dev/null", "-d", str(kernel),
                         "-S", image.name.removeprefix("vmlinuz-"), "-a"]
        main = f"""
            export PATH=/usr/bin:/bin:/usr/sbin:/sbin
            {shlex.join(self.modprobe)} virtio_net crc32_generic rdma_rxe rdma_ucm
            echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
            ip link set lo up; ip link set eth0 up; ip addr add {self.IP}/24 dev eth0
            rdma link add rxe0 type rxe netdev eth0
            ulimit -l unlimited; cd {shlex.quote(str(sandbox.folder))}
            exec /usr/bin/python3 {shlex.quote(str(HERE / "agent.py"))} serve"""
        self._qemu = self.host.start_as_admin(
            "qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-m", "2G",
            "-machine", "q35", "-device", "intel-iommu",  # For VFIO.
            "-accel", "tcg", "-cpu", "max", "-smp", 2, "-serial", "mon:stdio", "-kernel", image,
            "-initrd", make_initrd(sandbox.folder / "initrd", self.modprobe, main),
            "-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests "
                       "intel_iommu=on iommu=pt no_timer_check",
            "-virtfs",
            "local,mount_tag=root,path=/,security_model=none,multidevs=remap,readonly=on", *nics)
        self._qemu.wait_for_output("the agent is ready")
        self._qemu.tell("\x01c")  # Switches from the serial port to QEMU's monitor.

    def start(self, *argv: Word) -> Job:
        return self.host.start_as_admin("python3", HERE / "agent.py", self.IP, *argv)

    def plug_cable(self, nic: int, is_in: bool) -> None:
        self._qemu.tell("set_link", f"nic{nic}", "on" if is_in else "off")

    def wait_until_shown(self, job: Job, text: str, *command: Word) -> None:
        job.wait_for(lambda: text in self.start(*command).finish().stdout, f"{text} shows")

    def wait_for_listener(self, job: Job, port: int) -> None:
        self.wait_until_shown(job, f":{port} ", "ss", "-Htln")

    def wait_for_cm_listener(self, job: Job) -> None:
        self.wait_until_shown(job, "LISTEN", "rdma", "resource", "show", "cm_id")


def make_initrd(folder: Path, modprobe: list[str], main: str) -> Path:
    for name in ("bin", "host", "modules"):
        (folder / name).mkdir(parents=True)
    shutil.copy("/bin/busybox", folder / "bin")
    shutil.copy(HERE / "early_init.sh", folder / "init")
    (folder / "main").write_text(main)
    needed = subprocess.check_output(
        [*modprobe, "--show-depends", "virtio_pci", "9pnet_virtio", "9p"], text=True).split()
    for order, module in enumerate(dict.fromkeys(word for word in needed if ".ko" in word)):
        code = Path(module).read_bytes()
        (folder / "modules" / f"{order:02}.ko").write_bytes(
            lzma.decompress(code) if module.endswith(".xz") else code)
    subprocess.run("find . | busybox cpio -o -H newc >../initrd.cpio", shell=True, cwd=folder,
                   check=True, stderr=subprocess.DEVNULL)
    return folder.with_suffix(".cpio")
