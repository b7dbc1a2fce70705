"""The errors that madlinq adds to those of Python and NumPy."""


class InputError(ValueError):
    """A file or source array cannot be read, or changed after it was first read."""


class JobFailed(RuntimeError):
    """The cluster gave up on a job.

    An operation killed its process or its node three times, a step cannot fit in memory, the disk
    is full, a published matrix is lost, or your function raised an exception that cannot be rebuilt
    in the client.
    """


class FaultDetected(JobFailed):
    """A check failed, and computing the blocks again did not, or was not allowed to, mend it."""


class NotConverged(RuntimeError):
    """An iteration stalled short of its tolerance, or used all the rounds that it was allowed."""


class GatherWarning(UserWarning):
    """More than 64 MiB of a Matrix is about to come into the client, without a ``compute()``."""
