"""Names for nodes."""

import os
import socket


def fresh_name() -> str:
    """A name that says which machine a node is on, and that no other node has."""
    return f"{socket.gethostname().partition('.')[0]}-{os.urandom(4).hex()}"
