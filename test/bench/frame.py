"""What a row of the benchmark is made of.

    @row("first-key", repeat=5)
    def first_key(cluster, repeat):
        '''One line for --list.'''
        ...
        return [Figure("a new key's first answer, p50", "ms", ours, "one create", theirs, at_most=5)]

A row measures Berth and its peer in turn, `repeat` times, and gives one sample of each per turn.
"""

import statistics
from dataclasses import dataclass, field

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


def columns(turns):
    """From one tuple of samples for each turn to one list of samples for each figure."""
    return [list(samples) for samples in zip(*turns, strict=True)]
