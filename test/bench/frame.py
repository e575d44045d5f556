"""What a row of the benchmark is made of.

    @row("first-key", repeat=5)
    def first_key(cluster, repeat):
        '''One line for --list.'''
        ...
        return [Figure("a new key's first answer, p50", "ms", ours, "one create", theirs, at_most=5)]

A row measures Berth and its peer in turn, `repeat` times, and gives one sample of each per turn.
"""

import os
import statistics
from dataclasses import dataclass, field
from pathlib import Path

ROWS = {}


@dataclass
class Figure:
    """With a peer the target bounds Berth's median over the peer's, or with `difference` minus it; else Berth's own."""

    what: str
    unit: str
    berth: list
    peer_name: str = ""
    peer: list = field(default_factory=list)
    at_most: float | None = None
    at_least: float | None = None
    difference: bool = False
    commit: str = ""

    @property
    def result(self):
        ours = statistics.median(self.berth)
        if not self.peer:
            return ours
        theirs = statistics.median(self.peer)
        return ours - theirs if self.difference else ours / theirs

    @property
    def level(self):
        """Whether the two ranges overlap, so that the turns do not show which side is ahead."""
        return bool(self.peer) and min(self.berth) <= max(self.peer) and min(self.peer) <= max(self.berth)

    @property
    def met(self):
        """None if there is no target."""
        if self.at_most is not None:
            return self.result <= self.at_most
        return None if self.at_least is None else self.result >= self.at_least


@dataclass
class Row:
    measure: object
    repeat: int
    long: bool


def row(name, repeat=3, long=False):
    """A long row runs only when it is named."""

    def register(measure):
        ROWS[name] = Row(measure, repeat, long)
        return measure

    return register


def cpu_seconds(pid):
    """The time that all threads of a process have run."""
    return sum(int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{pid}/task").iterdir()) / 1e9


def memory_mib(pid, field_name="VmRSS"):
    """VmHWM is the peak."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field_name}:")[2].split()[0]) / 1024


def hardware():
    model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition(":")[2].partition("\n")[0].strip()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{os.cpu_count()} cores of {model or 'an unnamed processor'}, {memory:.0f} GiB"
