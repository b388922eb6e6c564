"""Memory, time and files as a study grows, report included.

    python benchmarks/scale.py

Each study runs in a process of its own. It exits with 1 if any process takes over 1 GiB, or if
ten times the work takes over fifteen times the CPU time. It needs Linux or macOS.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

MOST_MIB = 1024
MOST_GROWTH = 15
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024

# In each group a study is ten times the work of the one before.
GROUPS = [
    [f"model=mixture n=50 replicates={count}" for count in ("1e5", "1e6")],
    [f"model=mixture n=1e6 replicates={count}" for count in (10, 100)],
    [
        f"model=poisson n=20,200 replicates=1000 model.rate=range(1,{1 + rates})"
        for rates in (50, 500, 5000)
    ],
]


def measure(study):
    """CPU seconds of all its processes, the peak MiB of the largest, files, and MB on disk."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "simstudy", *study.split(), "jobs=2", f"out={folder}"]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)  # it counts the workers too
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{study} failed.")
        sizes = [path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()]
    peak = usage.ru_maxrss * MAXRSS_BYTES / 2**20
    return usage.ru_utime + usage.ru_stime, peak, len(sizes), sum(sizes) / 1e6


def main():
    print("| Study | CPU seconds | Peak MiB | Files | MB on disk |\n|---|--:|--:|--:|--:|")
    within_limits = True
    for group in GROUPS:
        before = float("inf")
        for study in group:
            seconds, peak, files, size = measure(study)
            print(f"| `{study}` | {seconds:.0f} | {peak:.0f} | {files} | {size:.0f} |", flush=True)
            within_limits &= peak <= MOST_MIB and seconds <= MOST_GROWTH * before
            before = seconds
    return int(not within_limits)


if __name__ == "__main__":
    sys.exit(main())
