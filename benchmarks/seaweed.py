"""An S3 server on loopback, for tests and benchmarks. It is SeaweedFS, whose program is `weed`."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

BUCKET = "data"
KEY, SECRET = "dummy-key-id", "dummy-secret-key"
PATIENCE_S = 120


def environment(endpoint: str) -> dict[str, str]:
    """Leaves a library nothing to look for anywhere else."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


def _held_port(stack: ExitStack) -> int:
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


@contextmanager
def serving() -> Iterator[str]:
    """The endpoint of a server with one empty bucket."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        keys = [{"accessKey": KEY, "secretKey": SECRET}]
        user = {"name": "tester", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        servers = ("master", "volume", "filer", "s3")
        ports = {f"{x}.port{y}": _held_port(stack) for x in servers for y in ("", ".grpc")}
        options = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "master.raftHashicorp": "true",
            "master.electionTimeout": "1s",
            "master.heartbeatInterval": "100ms",
            "volume.max": 100,
            "volume.minFreeSpace": 0,
            "filer.localSocket": f"{folder}/filer.sock",
            "s3": "true",
            "s3.ip.bind": "127.0.0.1",
            "s3.config": f"{folder}/s3.json",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [
            "weed",
            f"-logdir={folder}",
            "server",
            *(f"-{k}={v}" for k, v in options.items()),
        ]
        log = Path(folder, "log")
        with log.open("wb") as file:
            server = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file)
        for name in servers:  # It opens these, whatever its folder.
            own = Path(f"/tmp/seaweedfs-{name}-grpc-{ports[f'{name}.port.grpc']}.sock")
            stack.callback(own.unlink, missing_ok=True)
        stack.callback(server.wait)
        stack.callback(server.kill)
        deadline_s = time.monotonic() + PATIENCE_S
        while not _listens(ports["s3.port"]):
            if server.poll() is not None or time.monotonic() > deadline_s:
                raise RuntimeError(f"weed did not start: {log.read_text()[-2000:]}")
            time.sleep(0.1)
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        system = direct(endpoint)
        system.mkdir(BUCKET)
        system.pipe_file(f"{BUCKET}/first", bytes(100_000))  # The server makes its volumes now.
        system.rm_file(f"{BUCKET}/first")
        yield endpoint


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def direct(endpoint: str):
    """A file system that takes nothing from the environment."""
    import s3fs

    return s3fs.S3FileSystem(
        key=KEY,
        secret=SECRET,
        endpoint_url=endpoint,
        client_kwargs={"region_name": "us-east-1"},
        use_listings_cache=False,
    )
