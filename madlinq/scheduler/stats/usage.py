"""What the nodes use of their processors, network, memory and disks, now and over time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from madlinq.net.messages import NodeInfo, Vitals

MAX_SAMPLES = 400


class Gauge:
    """One node's readings. The byte counts run from when it joined."""

    def __init__(self, info: NodeInfo) -> None:
        self.info = info
        self.cores = 0.0
        self.memory_bytes = self.peak_bytes = self.disk_bytes = 0
        self.received_bytes = self.spilled_bytes = 0
        self.ready = False
        """Whether it has been read twice, which a rate takes."""
        self.read_s = self._cpu_s = math.nan

    def read(self, vitals: Vitals, now_s: float) -> None:
        self.memory_bytes, self.disk_bytes = vitals.memory_bytes, vitals.disk_bytes
        self.read_cpu(vitals.cpu_s, now_s)

    def read_cpu(self, cpu_s: float, now_s: float) -> None:
        if now_s > self.read_s:
            cores = max(0.0, cpu_s - self._cpu_s) / (now_s - self.read_s)
            # Readings that were held up arrive together, and would make a spike.
            self.cores, self.ready = min(cores, self.info.threads + 1), True
        self.read_s, self._cpu_s = now_s, cpu_s

    @property
    def measured_cores(self) -> float:
        """A simulated node has no processor."""
        return self.cores if self._cpu_s else math.nan


class UsageSample(NamedTuple):
    """All the nodes together, over the interval that ends at ``time_s``."""

    time_s: float
    cores: float
    threads: float
    network_bytes_s: float
    memory_bytes: float
    memory_limit: float
    spill_bytes_s: float
    disk_bytes: float


class Moved(NamedTuple):
    """What the nodes had received and spilled by some time."""

    time_s: float
    received_bytes: float
    spilled_bytes: float

    def rates(self, before: Moved) -> tuple[float, float]:
        span_s = max(self.time_s - before.time_s, 1e-6)
        received = self.received_bytes - before.received_bytes
        return received / span_s, (self.spilled_bytes - before.spilled_bytes) / span_s


def sample(gauges: Iterable[Gauge], before: Moved, now: Moved) -> UsageSample:
    network_bytes_s, spill_bytes_s = now.rates(before)
    cores, threads, memory, limit, disk = 0.0, 0, 0, 0, 0
    for gauge in gauges:
        cores += gauge.measured_cores
        threads += gauge.info.threads
        memory += max(gauge.memory_bytes, gauge.peak_bytes)
        limit += gauge.info.memory
        disk += gauge.disk_bytes
    return UsageSample(
        now.time_s, cores, threads, network_bytes_s, memory, limit, spill_bytes_s, disk
    )


class Series:
    """Samples from start to end, averaged in ever larger groups."""

    def __init__(self) -> None:
        self._samples: list[UsageSample] = []
        self._pending: list[UsageSample] = []
        self._group = 1

    def add(self, sample: UsageSample) -> None:
        self._pending.append(sample)
        if len(self._pending) == self._group:
            self._samples.append(_mean(self._pending))
            self._pending = []
        if len(self._samples) == MAX_SAMPLES:
            self._samples = [_mean(self._samples[i : i + 2]) for i in range(0, MAX_SAMPLES, 2)]
            self._group *= 2

    def samples(self) -> list[UsageSample]:
        return self._samples + self._pending[-1:]


def _mean(samples: Sequence[UsageSample]) -> UsageSample:
    if len(samples) == 1:
        return samples[0]
    mean = UsageSample(*(sum(column) / len(samples) for column in zip(*samples, strict=True)))
    peak_bytes = max(each.memory_bytes for each in samples)
    return mean._replace(time_s=samples[-1].time_s, memory_bytes=peak_bytes)


def columns(samples: Sequence[UsageSample], origin_s: float) -> dict[str, list[float]]:
    table = {name: [round(s[i], 3) for s in samples] for i, name in enumerate(UsageSample._fields)}
    return {**table, "time_s": [round(each.time_s - origin_s, 4) for each in samples]}
