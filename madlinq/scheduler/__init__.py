"""The scheduler: it expands stages, places vertices, and knows where every block is."""

from typing import TYPE_CHECKING

from madlinq import lazy

__all__ = ["Scheduler"]

if TYPE_CHECKING:
    from madlinq.scheduler.service import Scheduler
else:  # An embedded scheduler does not pay for TCP.
    __getattr__, __dir__ = lazy.exports(__name__, {"Scheduler": "service"})
