"""What the nodes use of their processors, network, memory and disks, now and over time."""

from __future__ import annotations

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
        self._read: tuple[float, float] | None = None

    def read(self, vitals: Vitals, now_s: float) -> None:
        self.memory_bytes, self.disk_bytes = vitals.memory_bytes, vitals.disk_bytes
        if self._read is not None and now_s > self._read[0]:
            cores = (vitals.cpu_s - self._read[1]) / (now_s - self._read[0])
            # Readings that were held up arrive together, and would make a spike.
            self.cores = min(cores, self.info.threads + 1)
        self._read = now_s, vitals.cpu_s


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


def sample(
    gauges: Iterable[Gauge], time_s: float, network_bytes_s: float, spill_bytes_s: float
) -> UsageSample:
    cores, threads, memory, limit, disk = 0.0, 0, 0, 0, 0
    for gauge in gauges:
        cores += gauge.cores
        threads += gauge.info.threads
        memory += max(gauge.memory_bytes, gauge.peak_bytes)
        limit += gauge.info.memory
        disk += gauge.disk_bytes
    return UsageSample(time_s, cores, threads, network_bytes_s, memory, limit, spill_bytes_s, disk)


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
