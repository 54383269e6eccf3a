import math
import os

import pytest

from kinesight.resources import memory_limit_bytes, usable_cores

V1 = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n"


@pytest.mark.parametrize(
    ("groups", "files", "cores", "memory"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n", "memory.max": "2048\n"}, 2, 2048),
        ("0::/\n", {"cpu.max": "max 100000\n", "memory.max": "max\n"}, 64, math.inf),
        (
            "0::/pod/app\n",
            {"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "max 100000"}
            | {"pod/memory.max": "9", "pod/app/memory.max": "7", "other/memory.max": "1"},
            1,
            7,
        ),
        (
            V1,
            {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}
            | {"memory/memory.limit_in_bytes": "4096\n"},
            4,
            4096,
        ),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64, math.inf),
        (None, {}, 64, math.inf),
    ],
)
def test_a_containers_limits_are_followed(tmp_path, monkeypatch, groups, files, cores, memory):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    paths = {tmp_path / "sys/fs/cgroup" / name: text for name, text in files.items()}
    for path, text in (paths | ({tmp_path / "proc/self/cgroup": groups} if groups else {})).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert (usable_cores(tmp_path), memory_limit_bytes(tmp_path)) == (cores, memory)
