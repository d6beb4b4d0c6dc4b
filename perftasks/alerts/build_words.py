"""Sentences about builds: what a comparison proves, and what a bisection has found."""

from __future__ import annotations

from collections.abc import Sequence

from perftasks.alerts.culprit import Narrowed, Pins, changed
from perftasks.alerts.differences import differences
from perftasks.alerts.wording import Shift, percent
from perftasks.model import Json, printable
from perftasks.warehouse.comparisons import Comparison
from perftasks.warehouse.series import Series

NAMED = 3


def listing(words: Sequence[str]) -> str:
    shown = [*words[:NAMED], f"{len(words) - NAMED} more"] if len(words) > NAMED + 1 else [*words]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def version_of(name: str, pins: Pins, other: Pins) -> str:
    if name not in pins:
        return f"no {name}"
    pin = pins[name]
    if pin["version"] != other.get(name, {}).get("version"):
        return printable(f"{name} {pin['version']}")
    mark = (pin.get("hash") or pin.get("url", "")).replace("=", "@").rpartition("@")[2][:8]
    return printable(f"{name} {pin['version']} ({mark})")


def versions(pins: Pins, other: Pins) -> str:
    """Of the packages in which it differs from the other."""
    return listing([version_of(name, pins, other) for name in changed(other, pins)])


def software(build: Json, other: Json) -> str:
    if "pip" in build and "pip" in other and changed(other["pins"], build["pins"]):
        return versions(build["pins"], other["pins"])
    return printable(build.get("python") or f"the build {build['name']}")


def sides(comparison: Comparison) -> tuple[str, str]:
    old, new = comparison.sides
    return software(old, new), software(new, old)


def compared(comparison: Comparison, series: Series) -> tuple[str, str]:
    """What it says of one series, as `code`, `cleared` or `unclear`, and in words."""
    (before, after), row = sides(comparison), comparison.row_of(series.key)
    where = f"side by side on {comparison.host}"
    if row.get("verdict", "unclear") == "unclear":
        why = "`alerts.confirm_budget` ended first, or the host is too noisy."
        why = next(iter(comparison.failures), row.get("note") or why)
        return "unclear", f"Comparing {after} with {before} {where} decided nothing. {why}"
    if row["verdict"] == "worse":
        return "code", f"{size(series, row)} with {after} than with {before}, measured {where}."
    return "cleared", f"Not markedly worse with {after} than with {before}, measured {where}."


def size(series: Series, row: Json) -> str:
    """Like `30% slower (99% interval 27% to 33%)`."""
    low, high = sorted(abs(row[end] - 1) for end in ("low", "high"))
    return f"{Shift(series, 1, row['ratio']).size} (99% interval {percent(low)} to {percent(high)})"


def host_changes(then: Json | None, today: Json | None) -> str:
    """All but the build's own packages."""
    old, new = ({**(facts or {}), "packages": {}} for facts in (then, today))
    if found := [str(difference) for difference in differences(old, new)]:
        return f"Changed on the host: {listing(found)}."
    return "Nothing that is recorded of the host has changed."


def finding(
    found: Narrowed, every: Sequence[str], series: Series, row: Json, hindrance: str | None
) -> str:
    """`row` compares the first bad versions with the last good night's."""
    new, old = versions(found.bad, found.good), versions(found.good, found.bad)
    measured = f"side by side with the last good build on {series.host}"
    head = f"The cause came after {old}, and by {new}"
    if found.skipped:
        tail = f"{listing([_moved(step, found) for step in found.skipped])} could not be judged."
    elif found.has_gap:
        tail = "The index offers nothing in between: if there were other versions, they are gone."
    else:
        head = f"The cause is {new}"
        tail = f"It is not so with {old}, and the index offers nothing in between."
    sentences = [f"{head}: {series.case} {series.metric} is {size(series, row)}, {measured}."]
    sentences += [tail]
    if len(found.packages) > 1:
        sentences += [f"{listing(found.packages)} could not be tried apart."]
    if hindrance and (found.skipped or len(found.packages) > 1):
        sentences += [f"{hindrance.rstrip('.')}."]
    if others := [name for name in every if name not in found.packages]:
        sentences += [f"{listing(others)} {'are' if others[1:] else 'is'} not the cause."]
    return " ".join(sentences)


def _moved(step: Pins, found: Narrowed) -> str:
    return " with ".join(f"{n} {step[n]['version']}" for n in found.packages if n in step)


def commit_range(old: Json | None, new: Json | None) -> str | None:
    if not old or not new or not new["repository"] or old["commit"] == new["commit"]:
        return None
    page = "-/compare" if new["repository"].startswith("https://gitlab.com/") else "compare"
    return f"{new['repository']}/{page}/{old['commit']}...{new['commit']}"
