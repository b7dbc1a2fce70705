import subprocess
import sys

import pytest

from madlinq.node import resources


@pytest.mark.parametrize(
    ("size", "nbytes"),
    [("300MB", 300_000_000), ("1.5 GiB", 3 << 29), ("8k", 8000), ("512", 512), (2e9, 2 * 10**9)],
)
def test_sizes(size, nbytes):
    assert resources.parse_bytes(size) == nbytes


@pytest.mark.parametrize("size", ["", "MB", "-1GB", "8 gigs", 0, 0.5, True, float("nan")])
def test_what_is_no_size_is_refused(size):
    with pytest.raises(ValueError, match="memory must be a size"):
        resources.parse_bytes(size)


@pytest.mark.parametrize(
    ("nbytes", "text"), [(0, "0 B"), (1 << 20, "1.05 MB"), (999_999, "1 MB"), (72e12, "72 TB")]
)
def test_sizes_are_shown_to_three_figures(nbytes, text):
    assert resources.format_bytes(nbytes) == text


def test_the_defaults_respect_the_tightest_control_group(monkeypatch):
    files = {
        "/proc/self/cgroup": "0::/jobs/mine\n",
        "/sys/fs/cgroup/jobs/mine/memory.max": "max\n",
        "/sys/fs/cgroup/jobs/memory.max": "100000000\n",
        "/sys/fs/cgroup/jobs/mine/cpu.max": "50000 100000\n",
    }
    monkeypatch.setattr(resources, "_read", lambda path: files.get(str(path), ""))
    assert resources.memory_for(None, sharing=2) == 30_000_000
    assert resources.threads_for(None) == 1


@pytest.mark.parametrize(("quota", "threads"), [(100_000, 1), (250_000, 3), (-1, 64)])
@pytest.mark.parametrize("folder", ["cpu,cpuacct/docker/mine", "cpu,cpuacct", "cpu"])
def test_a_version_1_quota_sets_the_threads(monkeypatch, folder, quota, threads):
    files = {
        "/proc/self/cgroup": "5:cpuset:/\n4:cpu,cpuacct:/docker/mine\n0::/\n",
        f"/sys/fs/cgroup/{folder}/cpu.cfs_quota_us": f"{quota}\n",
        f"/sys/fs/cgroup/{folder}/cpu.cfs_period_us": "100000\n",
    }
    monkeypatch.setattr(resources, "_read", lambda path: files.get(str(path), ""))
    monkeypatch.setattr(resources.os, "sched_getaffinity", lambda pid: range(64))
    assert resources.threads_for(None) == threads


def test_a_supervisor_does_not_load_scipy():
    code = "import sys, madlinq.node.command; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
