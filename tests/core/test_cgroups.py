"""Limits on cores and memory, from copies of the files that Linux shows."""

import os

import pytest

from jvec import _cgroups
from jvec._core.support import limits
from jvec._kernel import count_cores

V2_MOUNT = "30 24 0:26 / {}/all rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1_MOUNTS = """\
25 1 8:1 / / rw - ext4 /dev/sda1 rw
37 36 0:33 {root} {{0}}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
38 36 0:34 {root} {{0}}/cpuset rw - cgroup cgroup rw,cpuset
40 36 0:36 {root} {{0}}/memory rw - cgroup cgroup rw,memory
46 36 0:42 / {{0}}/unified rw - cgroup2 cgroup2 rw"""
V1_GROUPS = "4:memory:{0}\n3:cpuset:/\n1:cpu,cpuacct:{0}\n0::/"
NO_V1_LIMIT = "9223372036854771712"

MACHINES = {
    "Docker, v2": {
        "cgroup": "0::/",
        "mountinfo": V2_MOUNT,
        "all/cpu.max": "250000 100000",
        "all/memory.max": "9000000",
        "all/memory.stat": "anon 1500000\nfile 6000000\nshmem 500000",
    },
    "Slurm, v2": {
        "cgroup": "0::/slurm/job_7/step_0",
        "mountinfo": V2_MOUNT,
        "all/slurm/cpu.max": "1600000 100000",
        "all/slurm/memory.max": "8000000",
        "all/slurm/job_7/cpu.max": "300000 100000",
        "all/slurm/job_7/memory.max": "7000000",
        "all/slurm/job_7/step_0/cpu.max": "max 100000",
        "all/slurm/job_7/step_0/memory.max": "max",
        "all/slurm/job_8/memory.max": "1",
    },
    "Slurm, v1": {
        "cgroup": V1_GROUPS.format("/slurm/job_7"),
        "mountinfo": V1_MOUNTS.format(root="/"),
        "cpu,cpuacct/slurm/cpu.cfs_quota_us": "150000",
        "cpu,cpuacct/slurm/cpu.cfs_period_us": "50000",
        "cpu,cpuacct/slurm/job_7/cpu.cfs_quota_us": "-1",
        "cpu,cpuacct/slurm/job_7/cpu.cfs_period_us": "100000",
        "memory/memory.limit_in_bytes": NO_V1_LIMIT,
        "memory/slurm/memory.limit_in_bytes": "8000000",
        "memory/slurm/memory.stat": "rss 0\ntotal_cache 5000000\ntotal_rss 1000000",
        "memory/slurm/job_7/memory.limit_in_bytes": NO_V1_LIMIT,
    },
    "a group inside Docker, v1": {
        "cgroup": V1_GROUPS.format("/docker/abc/inner"),
        "mountinfo": V1_MOUNTS.format(root="/docker/abc"),
        "cpu,cpuacct/cpu.cfs_quota_us": "300000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
        "memory/memory.limit_in_bytes": "9000000",
        "memory/inner/memory.limit_in_bytes": "7000000",
    },
}


@pytest.fixture(autouse=True)
def _a_machine_of_64_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(_cgroups, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)


@pytest.mark.parametrize("name", MACHINES)
def test_the_tightest_group_sets_the_limits(name, tmp_path):
    for path, text in MACHINES[name].items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text.format(tmp_path) + "\n")
    assert (count_cores(), limits.available_bytes()) == (3, 7_000_000)


def test_a_machine_without_control_groups():
    assert count_cores() == 64
    assert limits.available_bytes() > 10**8
