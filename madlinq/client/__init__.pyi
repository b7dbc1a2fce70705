from .asynchronous import AsyncClient as AsyncClient
from .blocking import Client as Client
from .blocking import current_client as current_client
from .defaults import likely_cluster as likely_cluster
from .job import Job as Job
from .records import JobReport as JobReport
