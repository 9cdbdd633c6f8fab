"""Who is at the other end of a TCP connection within this machine. Linux only."""

import socket
import sys
from pathlib import Path

Address = tuple[str, int]


def client_user(client: Address, server: Address) -> int | None:
    """The user who owns the client's socket. None if the kernel lists no such open socket."""
    wanted = (_as_listed(client), _as_listed(server))
    for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
        _, local, remote, _, _, _, _, user, _, inode, *_ = line.split()
        if (local, remote) == wanted and inode != "0":  # a closed socket is listed as root's
            return int(user)
    return None


def _as_listed(address: Address) -> str:
    host, port = address
    return f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
