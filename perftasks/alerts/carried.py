"""Which passes of a replaced result still count for the rerun that took its place.

Only a series' latest point can be measured again. Without its passes, an older night would show
less than it did, and a rerun that changed nothing would withdraw an alert or open it again.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from statistics import median

from perftasks.warehouse.evidence import AGAIN, LIKELY, MENDED, NO_ANSWER, PROVED, Evidence
from perftasks.warehouse.points import Point
from perftasks.warehouse.series import Series

# The verdicts that claim a change, with 1 for worse and -1 for better.
_DIRECTION = {"confirmed": 1, LIKELY: 1, PROVED: 1, "recovered": -1, MENDED: -1}
NIGHTS_BEFORE = 5


def with_carried(
    series: Series, points: list[Point], own: list[Evidence], replaced: Mapping[str, Evidence]
) -> list[Evidence]:
    """`own`, and those of `replaced`, which is by run, that the run's present result bears out."""
    if not replaced:
        return own
    verdicts = {found.attempt_id: found.verdict for found in own if found.kind == AGAIN}
    carried = {}
    for index, point in enumerate(points):
        old, verdict = replaced.get(point.run_id), verdicts.get(point.attempt_id)
        # The latest is still to be measured again.
        unanswered = verdict in NO_ANSWER if verdict else index < len(points) - 1
        if old and unanswered and index and _bears_out(series, points[: index + 1], old):
            carried[point.attempt_id] = replace(old, attempt_id=point.attempt_id)
    kept = [found for found in own if found.kind != AGAIN or found.attempt_id not in carried]
    return sorted([*kept, *carried.values()], key=lambda found: found.night)


def _bears_out(series: Series, points: list[Point], old: Evidence) -> bool:
    """Whether the last point went at least half of the way that the passes did."""
    if old.verdict not in _DIRECTION or not old.values:
        return False
    sign = _DIRECTION[old.verdict] * (1 if series.better == "lower" else -1)
    earlier = [point.value for point in points[-1 - NIGHTS_BEFORE : -1]]
    # A regression may have lasted for a single night before its mend.
    left = median(earlier) if _DIRECTION[old.verdict] > 0 else earlier[-1]
    return sign * (points[-1].value - (left + median(old.values)) / 2) >= 0
