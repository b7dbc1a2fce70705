"""The sum of a job's tallies."""

from __future__ import annotations

from dataclasses import dataclass, field

from madlinq.net.messages import Fault, Tally


@dataclass
class Account:
    """What a job has cost so far. Bytes and memory are the cluster's while the job ran."""

    seconds: float = 0.0
    vertices: int = 0
    """The number of tile operations."""
    steps: int = 0
    """The number of kernel calls."""
    steps_redone: int = 0
    """Steps that had run before, and ran again because their results were lost."""
    blocks_cached: int = 0
    """Blocks that it found in the cache, and did not have to make."""
    bytes_sent: int = 0
    """Of blocks, over the network: between nodes, and to and from the client."""
    bytes_spilled: int = 0
    """Of blocks, written to disk."""
    peak_memory: int = 0
    """The most bytes that any one node held."""
    check_coverage: float = 0.0
    """The share of the job's flops that were under a check that passed."""
    check_cost: float = 0.0
    """The time that checks took, as a share of that of the job's own steps."""
    unchecked: dict[str, float] = field(default_factory=dict)
    """The operations that were not wholly checked, and the share of their flops that was not."""
    faults: list[Fault] = field(default_factory=list)
    """What the checks found wrong."""
    _seconds: tuple[float, float] = field(default=(0.0, 0.0), repr=False)
    _flops: dict[str, tuple[float, float]] = field(default_factory=dict, repr=False)

    def _tally(self) -> Tally:
        """One that adds up to all this."""
        counts = self.vertices, self.steps, self.steps_redone
        sizes = self.bytes_sent, self.bytes_spilled, self.peak_memory
        coverage = tuple((name, *flops) for name, flops in self._flops.items())
        faults = tuple(self.faults)
        return Tally(*counts, *sizes, *self._seconds, 0.0, faults, coverage, self.blocks_cached)

    def _catch_up(self, whole: Tally) -> None:
        """Take in what tallies that never arrived would have added."""
        told = Account()
        told.add(whole)
        for name, value in vars(told).items():
            if isinstance(value, int):
                setattr(self, name, max(value, getattr(self, name)))
            elif name != "seconds" and (name != "faults" or len(value) > len(self.faults)):
                setattr(self, name, value)

    def add(self, tally: Tally) -> None:
        self.vertices += tally.vertices
        self.steps += tally.steps
        self.steps_redone += tally.steps_redone
        self.blocks_cached += tally.blocks_cached
        self.bytes_sent += tally.bytes_sent
        self.bytes_spilled += tally.bytes_spilled
        self.peak_memory = max(self.peak_memory, tally.peak_memory)
        self.faults += tally.faults
        work_s, check_s = self._seconds = (
            self._seconds[0] + tally.work_s,
            self._seconds[1] + tally.check_s,
        )
        self.check_cost = check_s / work_s if work_s else 0.0
        for name, flops, covered in tally.coverage:
            before = self._flops.get(name, (0.0, 0.0))
            self._flops[name] = (before[0] + flops, before[1] + covered)
        if total := sum(flops for flops, _ in self._flops.values()):
            missed = {
                name: 1 - done / flops for name, (flops, done) in self._flops.items() if flops
            }
            self.unchecked = {name: share for name, share in missed.items() if share > 1e-9}
            self.check_coverage = (
                1 - sum(s * self._flops[n][0] for n, s in self.unchecked.items()) / total
            )
