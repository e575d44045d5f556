"""Reading time, CPU and memory."""

import os
import time
from pathlib import Path


async def timed(awaitable):
    began = time.perf_counter()
    await awaitable
    return (time.perf_counter() - began) * 1000


def cpu_seconds(pid):
    """The time that all threads of a process have run."""
    return sum(int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{pid}/task").iterdir()) / 1e9


def until_quiet(pid):
    """Waits until the process has had next to nothing to do for a second."""
    for _ in range(600):
        before = cpu_seconds(pid)
        time.sleep(1)
        if cpu_seconds(pid) - before < 0.005:
            return
    raise TimeoutError("the process never came to rest")


def memory_mib(pid, field_name="VmRSS"):
    """VmHWM is the peak."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field_name}:")[2].split()[0]) / 1024


def hardware():
    model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition(":")[2].partition("\n")[0].strip()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{os.cpu_count()} cores of {model or 'an unnamed processor'}, {memory:.0f} GiB"
