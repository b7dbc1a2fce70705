"""Running jobs: embedded in this process, on local node processes, or on a cluster."""

from madlinq.client.asynchronous import AsyncClient
from madlinq.client.blocking import Client, current_client
from madlinq.client.defaults import block_limit_bytes
from madlinq.client.job import Job
from madlinq.client.records import JobReport

__all__ = ["AsyncClient", "Client", "Job", "JobReport", "block_limit_bytes", "current_client"]
