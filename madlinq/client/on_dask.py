"""A node beside each worker of a Dask cluster, and the scheduler in the client's process.

The scheduler listens on the address by which this machine reaches Dask's scheduler, and each node
on the one by which its machine reaches ours. So a Dask cluster on loopback opens no other port.
The token is made for this cluster alone. It goes to the workers over Dask's own links, and to the
nodes in their environment.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import secrets
import subprocess
import time
from typing import Any

import distributed
from distributed.comm.addressing import get_address_host
from distributed.utils import get_ip, get_ipv6

from madlinq.client import worker_clients
from madlinq.client.blocking import Client
from madlinq.client.local import end_node, start_node
from madlinq.client.settings import session_for
from madlinq.net.tcp import join_address
from madlinq.net.tls import TLS, environment, own_tls
from madlinq.node import resources
from madlinq.node.naming import fresh_name
from madlinq.node.resources import NodeSize

_MEMORY_SHARE = 0.3
"""Of a worker's limit. Dask starts to spill at 0.6 of it, and both may be in one container."""
_HANDOVER_S = 60.0
_DIAL_S = 3
_JOIN_S = 120.0
_POLL_S = 0.02


class _Beside(distributed.WorkerPlugin):
    def __init__(
        self,
        name: str,
        address: str,
        token: str,
        tls: TLS | bool,
        threads: int | None,
        memory: int | None,
    ) -> None:
        self.name, self._address, self._token = name, address, token
        # Paths are made absolute here, for a worker has another directory.
        self._secrets = {"MADLINQ_TOKEN": token, **environment(tls)}
        self._tls = tls
        if isinstance(tls, TLS):
            self._tls = TLS(ca=os.path.abspath(tls.ca or tls.cert or ""))
        self._threads, self._memory = threads, memory
        self._process: subprocess.Popen[bytes] | None = None

    def setup(self, worker: Any) -> None:
        limit = worker.memory_manager.memory_limit or resources.machine_bytes()
        threads, memory = (
            self._threads or worker.state.nthreads,
            self._memory or int(_MEMORY_SHARE * limit),
        )
        size = NodeSize(threads, memory, worker.local_directory)
        worker_clients.passes[self._address] = self._token, self._tls
        # It ends when its standard input closes, and so with the worker, however that ends.
        self._process = start_node(
            self._address, fresh_name(), size, {**self._secrets, **_credentials(worker)}
        )
        worker.handlers[self.name] = self._hand_over

    async def teardown(self, worker: Any) -> None:
        if self._process is None:
            return
        try:
            await self._hand_over()
        finally:
            end_node(self._process)
            await asyncio.to_thread(worker_clients.forget, self._address)

    async def _hand_over(self) -> None:
        if (process := self._process) is not None:
            process.terminate()  # It hands its blocks over first, if the cluster is still there.
            deadline_s = time.monotonic() + _HANDOVER_S
            while process.poll() is None and time.monotonic() < deadline_s:
                await asyncio.sleep(_POLL_S)


def _credentials(worker: Any) -> dict[str, str]:
    """What a node needs in order to read partitions from a Dask cluster that uses TLS."""
    security = worker.security
    settings = {
        "CA_FILE": security.tls_ca_file,
        "CLIENT__CERT": security.tls_worker_cert,
        "CLIENT__KEY": security.tls_worker_key,
    }
    return {f"DASK_DISTRIBUTED__COMM__TLS__{key}": x for key, x in settings.items() if x}


class _Warden(distributed.SchedulerPlugin):
    """Sees the nodes off: that of a worker that retires, and all if their owner's process goes."""

    def __init__(self, name: str, owner: str) -> None:
        self.name, self._owner = name, owner

    async def remove_worker(
        self, scheduler: Any, worker: str, *, stimulus_id: str, **_: Any
    ) -> None:
        """Dask waits for this before it has a queue cancel the worker's job, node and all."""
        if stimulus_id.startswith("retire-workers"):
            rpc = distributed.rpc(
                worker, connection_args=scheduler.connection_args, timeout=_DIAL_S
            )
            with contextlib.suppress(OSError):  # It may have closed already.
                async with rpc, asyncio.timeout(_DIAL_S + _HANDOVER_S):
                    await getattr(rpc, self.name)()

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._owner:
            self._ending = asyncio.ensure_future(self._end(scheduler))

    async def _end(self, scheduler: Any) -> None:
        scheduler.remove_plugin(self.name)
        if self.name in scheduler.worker_plugins:
            with contextlib.suppress(OSError):  # The workers may be closing too.
                await scheduler.unregister_worker_plugin(None, self.name)


def _own_host(dask: Any) -> str:
    dask_address = dask.scheduler.address
    if dask_address.startswith("inproc"):
        return "127.0.0.1"
    host = get_address_host(dask_address).strip("[]")
    return str((get_ipv6 if ":" in host else get_ip)(host))


class OnDask(Client):
    def __init__(
        self,
        dask: Any,
        threads: int | None,
        memory: int | str | None,
        listen: str | None,
        tls: TLS | bool | None,
    ) -> None:
        if not isinstance(dask, distributed.Client):
            raise TypeError(f"on_dask takes a distributed.Client, not {type(dask).__name__}")
        if dask.asynchronous or dask.status != "running":
            raise ValueError("on_dask takes a Dask client that is running, and not asynchronous")
        threads = None if threads is None else resources.threads_for(threads)
        memory = None if memory is None else resources.parse_bytes(memory)
        self._dask, self._plugin = dask, ""
        token, secure = secrets.token_hex(32), own_tls(tls)
        listen = listen or join_address(_own_host(dask), 0)
        self._launch(session_for(None, 0, None, None, None, token, secure, listen=listen))
        try:
            self._plugin = f"madlinq-{secrets.token_hex(6)}"
            dask.register_plugin(_Warden(self._plugin, dask.id))
            dask.register_plugin(
                _Beside(self._plugin, self.address, token, secure, threads, memory)
            )
            self._await_nodes()
        except BaseException:
            self.close()
            raise

    def _await_nodes(self) -> None:
        """One for each present worker, since default tilings follow the nodes' memory."""
        deadline_s = time.monotonic() + _JOIN_S
        while len(self.nodes()) < len(self._dask.nthreads()):
            if time.monotonic() > deadline_s:
                raise TimeoutError(
                    f"the nodes did not join within {_JOIN_S:.0f} s; see the workers' logs, and "
                    f"if they cannot reach {self.address}, give listen= an address that they can"
                )
            time.sleep(5 * _POLL_S)

    def scale(self, nodes: int) -> None:
        raise ValueError("these nodes follow the Dask workers; scale the Dask cluster instead")

    def close(self) -> None:
        # The scheduler goes first, or the nodes would hand their blocks to one another.
        super().close()
        plugin, self._plugin = self._plugin, ""
        if plugin and self._dask.status == "running":
            for remove in (
                self._dask.unregister_worker_plugin,
                self._dask.unregister_scheduler_plugin,
            ):
                with contextlib.suppress(ValueError, OSError):  # It never came, or Dask has gone.
                    remove(plugin)
