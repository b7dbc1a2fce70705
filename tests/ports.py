"""Ports for servers that must be given theirs in advance, or that restart at the same one."""

import socket


def reserve_port():
    """Nothing listens there, and until this process ends it goes only to those who name it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    holder.detach()
    return port
