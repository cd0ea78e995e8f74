"""Runs tests/programs/cm_peer.cpp."""

from collections.abc import Iterable

from .jobs import Job
from .links import SERVER_IP, Side


def serve_all(side: Side, ports: Iterable[int], address: str = "0.0.0.0") -> dict[int, Job]:
    servers = {port: side.start("bin/cm_peer", "serve", address, port) for port in ports}
    for server in servers.values():
        server.wait_for_output("listening")
    return servers


def serve(side: Side, port: int, address: str = "0.0.0.0") -> Job:
    return serve_all(side, [port], address)[port]


def call(side: Side, address: str = SERVER_IP) -> Job:
    return side.start("bin/cm_peer", "call", address)
