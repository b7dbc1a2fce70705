"""The scheduler: it expands stages, places vertices, and knows where every block is."""

from madlinq.scheduler.service import Scheduler

__all__ = ["Scheduler"]
