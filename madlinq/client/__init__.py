"""Running jobs: embedded in this process, on local node processes, or on a cluster."""

# A thread that asks for a package waits until another has loaded it. One that asks for a module of
# it does not, and the two may then each get half of what the other is loading.
from madlinq import ops as ops
from madlinq.client.asynchronous import AsyncClient
from madlinq.client.blocking import Client, current_client
from madlinq.client.defaults import likely_cluster
from madlinq.client.job import Job
from madlinq.client.records import JobReport

__all__ = ["AsyncClient", "Client", "Job", "JobReport", "current_client", "likely_cluster"]
