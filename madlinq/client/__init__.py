"""Running jobs: embedded in this process, on local node processes, or on a cluster."""

from madlinq.client.asynchronous import AsyncClient
from madlinq.client.blocking import Client, current_client
from madlinq.client.defaults import likely_cluster
from madlinq.client.job import Job
from madlinq.client.records import JobReport

__all__ = ["AsyncClient", "Client", "Job", "JobReport", "current_client", "likely_cluster"]
