"""A server and a client that reach each other over one of verbena's links."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .jobs import Job
from .sandbox import Host, Sandbox, Word, free_port

SERVER_IP = "198.18.0.1"
CLIENT_IP = "198.18.0.2"
VETH = "veth0"


def finish_both(server: Job, client: Job) -> str:
    if client.wait() != 0:
        raise RuntimeError(f"client: {client}\nserver: {server}")
    server.finish()
    return client.stdout


@dataclass
class Side:
    host: Host
    name: str
    flags: Sequence[str] = ()
    is_admin: bool = False  # DPDK's drivers for kernel interfaces need privileges.

    @property
    def _counters_file(self) -> Path:
        return self.host.sandbox.folder / f"{self.name}.jsonl"

    def start(self, *command: Word, env: Mapping[str, str] | None = None) -> Job:
        launch = self.host.start_as_admin if self.is_admin else self.host.start
        return launch(*self.host.sandbox.launcher, "run", *self.flags,
                      "--counters", self._counters_file, "--", *command, env=env)

    def with_flags(self, *flags: str) -> "Side":
        return Side(self.host, self.name, [*self.flags, *flags], self.is_admin)

    def counters(self) -> Any:
        """Returns the counters of the last command that has ended."""
        return json.loads(self._counters_file.read_text().splitlines()[-1])


@dataclass
class Pair:
    link: str
    server: Side
    client: Side
    server_ip: str = "127.0.0.1"  # The address for the programs' out-of-band TCP connection.
    env: Mapping[str, str] = field(default_factory=dict)
    client_ip: str = CLIENT_IP

    def start(self, *command: Word) -> tuple[Job, Job]:
        """Starts the command as a server and then as a client. The word {port} is replaced by a
        free TCP port, and the client gets the server's address as its last argument."""
        port = free_port()
        words = [port if word == "{port}" else word for word in command]
        server = self.server.start(*words, env=self.env)
        server.wait_for_listener(port)
        return server, self.client.start(*words, self.server_ip, env=self.env)

    def run(self, *command: Word) -> str:
        """Both sides must succeed. Returns the client's output."""
        return finish_both(*self.start(*command))

    def run_cm(self, server_command: Sequence[Word], client_command: Sequence[Word]) -> str:
        """Like `run`, for programs that connect through rdma_cm."""
        server = self.server.start(*server_command, env=self.env)
        server.wait_for_cm_listener()
        return finish_both(server, self.client.start(*client_command, env=self.env))

    def with_flags(self, *flags: str) -> "Pair":
        return replace(self, server=self.server.with_flags(*flags),
                       client=self.client.with_flags(*flags))

    def links_used(self) -> set[str]:
        """Returns the links on which either side of the last run sent or received a packet. A
        packet that comes before its lane has a socket is relayed, and that does not count."""
        return {name for counters in (self.server.counters(), self.client.counters())
                for name, link in counters["links"].items()
                if max(link["sent_pkts"], link["rcvd_pkts"])
                > (counters["transport"]["relayed_pkts"] if name == "shm" else 0)}


def shm_pair(sandbox: Sandbox) -> Pair:
    return Pair("shm", Side(sandbox.here, "server"), Side(sandbox.here, "client"))


def one_host_pair(sandbox: Sandbox) -> Pair:
    """Both sides share one network namespace, with an interface that leads nowhere. That is a veth,
    because some kernels have no dummy driver."""
    host = sandbox.new_host()
    host.configure("ip", "link", "add", VETH, "type", "veth", "peer", "name", "stub")
    for name in (VETH, "stub"):
        host.configure("ip", "link", "set", name, "addrgenmode", "none", "up")
    host.configure("ip", "addr", "add", f"{SERVER_IP}/24", "dev", VETH)
    host.configure("ip", "addr", "add", "fe80::1/64", "dev", VETH, "nodad")
    return Pair("shm", Side(host, "server"), Side(host, "client"), SERVER_IP, client_ip=SERVER_IP)


def udp_pair(sandbox: Sandbox, mtu: int = 9000) -> Pair:
    """Two network namespaces on a veth."""
    server, client = sandbox.new_host(), sandbox.new_host()
    server.configure("ip", "link", "add", VETH, "type", "veth",
                     "peer", "name", VETH, "netns", client.holder)
    for number, (host, address) in enumerate([(server, SERVER_IP), (client, CLIENT_IP)], 1):
        host.configure("ip", "link", "set", VETH, "mtu", mtu, "addrgenmode", "none", "up")
        host.configure("ip", "addr", "add", f"{address}/24", "dev", VETH)
        host.configure("ip", "addr", "add", f"fe80::{number}/64", "dev", VETH, "nodad")
    flags = ["--netdev", VETH]
    return Pair("udp", Side(server, "server", flags), Side(client, "client", flags), SERVER_IP)


def with_default_buffers(pair: Pair) -> Pair:
    """Gives both sides the socket buffers of a host whose rmem_max has not been raised."""
    library = pair.server.host.sandbox.folder / "bin/libsmall_buffers.so"
    return replace(pair, env={**pair.env, "LD_PRELOAD": str(library)})


def force_segmentation(pair: Pair) -> None:
    """Turns off segmentation offload, with which a veth carries a whole batch as one frame."""
    for side in (pair.server, pair.client):
        side.host.configure("ethtool", "-K", VETH, "tx-udp-segmentation", "off", "gso", "off")


def dpdk_flags(name: str, vdev: str, address: str) -> list[str]:
    eal = f"--no-huge -m 64 --no-pci --file-prefix={name} --vdev={vdev}"
    return ["--dpdk", eal, "--addr", f"{address}/24"]


def dpdk_pair(sandbox: Sandbox, options: str = ",bsize=4352") -> Pair:
    """Two processes on net_memif. The default buffers are large enough for MTU 4096."""
    def side(role: str, address: str) -> Side:
        socket = sandbox.folder / "memif.sock"
        vdev = f"net_memif,role={role},socket={socket},socket-abstract=no{options}"
        return Side(sandbox.here, role, dpdk_flags(role, vdev, address))
    return Pair("dpdk", side("server", SERVER_IP), side("client", CLIENT_IP))


MakePair = Callable[[Sandbox], Pair]

PAIRS: dict[str, MakePair] = {"shm": shm_pair, "udp": udp_pair, "dpdk": dpdk_pair}
# Pairs in their own namespaces, for programs that need an interface or a fixed port number.
SITES = {"one_host": one_host_pair, "two_hosts": udp_pair}
