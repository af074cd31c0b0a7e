"""The stages that wait for a worker, and which of them a free worker should take together."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from orbis_ray.execution.resources import most_in_lockstep
from orbis_ray.graph.builder import Work
from orbis_ray.store.entries import Ref

_WORTH_A_JOB = 1.0
"""The least seconds of work in a job.

Tune takes some hundredths of one to start a trial, so short groups are bundled.
"""


class Waiting:
    """A queue of stages, sorted into lockstep groups. `needed` holds those that other stages wait for."""

    def __init__(self, needed: Collection[Ref]) -> None:
        self._needed = needed
        self._groups: dict[Any, list[Work]] = defaultdict(list)
        self._order: list[Any] = []
        """Least urgent first. Empty when it has to be worked out again."""
        self.count = 0
        self.seconds = 0.0

    def add(self, work: Work) -> None:
        stage = work.stage
        is_lone = stage.group is None or work.alone
        self._groups[stage.ref if is_lone else (type(stage), stage.group, stage.ref in self._needed)].append(work)
        self._order = []
        self.count += 1
        self.seconds += stage.seconds

    def has_ready(self, only_needed: bool) -> bool:
        self._sort()
        return bool(self._order) and (not only_needed or self._groups[self._order[-1]][0].stage.ref in self._needed)

    def take(self, fair_share: float, only_needed: bool = False) -> list[list[Work]]:
        """The most urgent groups, of about `fair_share` seconds at most."""
        taken: list[list[Work]] = []
        seconds = 0.0
        while self.has_ready(only_needed) and (not taken or seconds < min(fair_share, _WORTH_A_JOB)):
            members = self._groups[self._order[-1]]
            first = members[0]
            if taken and (first.alone or taken[0][0].alone or seconds + first.stage.seconds > _WORTH_A_JOB):
                break
            taken.append(_cut(members, fair_share - seconds))
            seconds += sum(work.stage.seconds for work in taken[-1])
            if not members:
                del self._groups[self._order.pop()]
        self.count -= sum(map(len, taken))
        self.seconds -= seconds
        return taken

    def _sort(self) -> None:
        """What others wait for goes first, then the longest, so that short work fills the gaps at the end."""
        if self._order:
            return
        for members in self._groups.values():
            members.sort(key=lambda work: work.stage.sort_key)

        def urgency(key: Any) -> tuple[bool, bool, float]:
            first = self._groups[key][0].stage
            return first.group is None, first.ref in self._needed, sum(w.stage.seconds for w in self._groups[key])

        self._order = sorted(self._groups, key=urgency)


def _cut(members: list[Work], seconds: float) -> list[Work]:
    """Remove and return the first members, as many as come nearest to `seconds`."""
    most = most_in_lockstep(members[0])
    most = -(-len(members) // -(-len(members) // most))  # in equal parts
    count, total = 1, members[0].stage.seconds
    while count < most and total + members[count].stage.seconds / 2 <= seconds:
        total += members[count].stage.seconds
        count += 1
    taken, members[:count] = members[:count], []
    return taken
