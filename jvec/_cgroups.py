"""The limits that Linux's control groups put on this process, as under Docker, Slurm or systemd.

Versions 1 and 2 are both read. A group is bound by each group above it too.
"""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

_PROCESS = Path("/proc/self")
_MEMORY_FILES = {  # each version's limit, and what in `memory.stat` cannot be reclaimed
    "memory.max": ("anon", "shmem"),
    "memory.limit_in_bytes": ("total_rss", "total_shmem"),
}


def cpu_quota() -> float:
    """How many cores' worth of time the process may use. Infinite if there is no quota."""
    least = math.inf
    for group in _groups("cpu"):
        words = _words(group / "cpu.max")
        words = words or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():  # no quota is "max" or "-1"
            least = min(least, int(words[0]) / int(words[1]))
    return least


def free_memory() -> float:
    """The bytes left before a group reaches its limit. Infinite if there is no limit."""
    least = math.inf
    for group in _groups("memory"):
        words = _words(group / "memory.stat")
        usage = dict(zip(words[::2], words[1::2], strict=True))
        for name, kinds in _MEMORY_FILES.items():
            if (limit := "".join(_words(group / name))).isdigit():
                least = min(least, int(limit) - sum(int(usage.get(kind, 0)) for kind in kinds))
    return max(least, 0)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, as far as they are mounted."""
    paths = {}  # by the type of file system
    for line in _read(_PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _read(_PROCESS / "mountinfo").splitlines():
        fields = line.split(" ")
        root, mount, kind, options = fields[3], fields[4], fields[-3], fields[-1].split(",")
        if kind in paths and (kind == "cgroup2" or controller in options):
            # A container may have only its own part of the tree mounted.
            inside = paths[kind].relative_to(root) if paths[kind].is_relative_to(root) else Path()
            yield from (mount / folder for folder in (inside, *inside.parents))


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(errors="surrogateescape")
    return ""


def _words(path: Path) -> list[str]:
    return _read(path).split()
