"""Runs tests/programs/bytecheck.cpp."""

from .links import Pair


def bytecheck(pair: Pair, largest: int, gid_index: int = 1, ack_timeout: int = 17,
              service: str = "RC") -> str:
    return pair.run("bin/bytecheck", "{port}", service, gid_index, ack_timeout, largest)
