"""What the detector reads: a series' points, less exclusions, and the passes made again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import sqlalchemy as sa

from perftasks.alerts.carried import with_carried
from perftasks.detect import HISTORY, Change, Proofs, Verdict, judge
from perftasks.warehouse import evidence, points, rules
from perftasks.warehouse.database import chunks
from perftasks.warehouse.evidence import AGAIN, LIKELY, MENDED, PROVED, Evidence
from perftasks.warehouse.points import Point
from perftasks.warehouse.series import Series

# Memory moves by whole pages and arenas, with next to no noise to hold that against.
SMALLEST_MEMORY_CHANGE = 0.05
# The most points of a series that a look at its whole past reads, and of all series at a time.
WHOLE_HISTORY = 5000
POINTS_AT_ONCE = 200_000


@dataclass(frozen=True)
class History:
    series: Series
    # The oldest first. A point that was measured again stands here once for each pass.
    points: list[Point]
    excluded: list[Point]
    evidence: list[Evidence]

    def verdict(self, min_change: float) -> Verdict:
        return judge(
            [point.value for point in self.points],
            self.series.better == "higher",
            spreads=[point.spread for point in self.points],
            min_change=max(min_change, SMALLEST_MEMORY_CHANGE if self.series.unit == "B" else 0),
            proofs=self._proofs(),
        )

    @cached_property
    def _again(self) -> dict[int, str]:
        return {found.attempt_id: found.verdict for found in self.evidence if found.kind == AGAIN}

    def likely_since(self, index: int) -> int:
        """Where the likely worse nights just before this point begin. Each is one point."""
        while index and self._again.get(self.points[index - 1].attempt_id) == LIKELY:
            index -= 1
        return index

    def _proofs(self) -> Proofs:
        worse, back = list[range](), list[range]()
        for attempt_id, verdict in self._again.items():
            if verdict in (PROVED, MENDED) and (
                own := [i for i, p in enumerate(self.points) if p.attempt_id == attempt_id]
            ):
                first = self.likely_since(own[0]) if verdict == PROVED else own[0]
                (worse if verdict == PROVED else back).append(range(first, own[-1] + 1))
        return Proofs(worse, back)

    def nights_to_show(self, change: Change) -> int:
        return len({point.attempt_id for point in self.points[change.start : change.seen + 1]})


def histories(
    db: sa.Connection, chosen: Sequence[Series], length: int = HISTORY
) -> Iterator[list[History]]:
    exclusions = rules.listed(db, rules.EXCLUDE)
    for part in chunks(chosen, min(500, POINTS_AT_ONCE // length)):
        ids = [series.id for series in part]
        stored = points.histories(db, ids, length)
        known = defaultdict(list)
        for found in evidence.of_series(db, ids):
            known[found.series_id].append(found)
        replaced = evidence.of_replaced(db, ids)
        for one in part:
            known[one.id] = with_carried(one, stored[one.id], known[one.id], replaced[one.id])
        yield [
            history_of(s, stored[s.id], [r for r in exclusions if r.matches(s)], known[s.id])
            for s in part
        ]


def history_of(
    series: Series, stored: list[Point], exclusions: Sequence[rules.Rule], known: list[Evidence]
) -> History:
    passes = {found.attempt_id: found.values for found in known if found.values}
    if not exclusions and not passes:
        return History(series, stored, [], known)
    read, excluded = [], []
    for point in stored:
        if any(rule.covers(point.night) for rule in exclusions):
            excluded.append(point)
        elif point.attempt_id in passes:
            mean = point.mean or point.value
            read += [point._replace(value=value, mean=mean) for value in passes[point.attempt_id]]
        else:
            read.append(point)
    return History(series, read, excluded, known)
