"""Mutes, which silence series, and exclusions, which take nights out of their baseline."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import sqlalchemy as sa

from perftasks.model import Json, describe
from perftasks.warehouse.schema import now
from perftasks.warehouse.schema.alerts import rules
from perftasks.warehouse.schema.results import series
from perftasks.warehouse.series import Series, series_by_id

MUTE, EXCLUDE = "mute", "exclude"


@dataclass(frozen=True)
class Selection:
    """Series, by what they have in common. What is left out matches all."""

    series_id: int | None
    host: str | None
    benchmark: str | None
    params: Json
    metric: str | None

    def matches(self, found: Series) -> bool:
        named = (self.series_id, self.host, self.benchmark, self.metric)
        own = (found.id, found.host, found.benchmark, found.metric)
        words = {name: describe({name: value}) for name, value in found.params.items()}
        return all(a in (None, b) for a, b in zip(named, own, strict=True)) and all(
            words.get(name) == describe({name: value}) for name, value in self.params.items()
        )

    def __str__(self) -> str:
        parts = [self.series_id and f"series {self.series_id}", self.benchmark]
        parts += [describe(self.params), self.metric, self.host and f"on {self.host}"]
        return " ".join(part for part in parts if part) or "every series"


@dataclass(frozen=True)
class Rule(Selection):
    id: int
    kind: str
    first: date | None
    last: date | None
    at: datetime
    who: str
    why: str
    undone_at: datetime | None
    undone_by: str | None

    def covers(self, night: date) -> bool:
        return (self.first or night) <= night <= (self.last or night)


def listed(db: sa.Connection, kind: str, *, undone_too: bool = False) -> list[Rule]:
    query = rules.select().filter_by(kind=kind).order_by(rules.c.id)
    query = query if undone_too else query.where(rules.c.undone_at.is_(None))
    return [Rule(**row) for row in db.execute(query).mappings()]


def mutes_on(db: sa.Connection, night: date) -> list[Rule]:
    return [rule for rule in listed(db, MUTE) if rule.covers(night)]


def is_muted(found: Series, mutes: Iterable[Selection]) -> bool:
    return any(rule.matches(found) for rule in mutes)


def add(db: sa.Connection, kind: str, selection: Selection, **values: Any) -> int:
    row = {"kind": kind, "at": now(), **vars(selection), **values}
    (rule_id,) = db.execute(rules.insert().values(**row)).inserted_primary_key or []
    return int(rule_id)


def undo(db: sa.Connection, rule: Rule, who: str) -> None:
    db.execute(rules.update().filter_by(id=rule.id).values(undone_at=now(), undone_by=who))


def selected(db: sa.Connection, selection: Selection) -> list[Series]:
    equal = {name: getattr(selection, name) for name in ("host", "benchmark", "metric")}
    equal["id"] = selection.series_id and min(selection.series_id, 2**31 - 1)
    query = sa.select(series.c.id).filter_by(**{k: v for k, v in equal.items() if v is not None})
    found = series_by_id(db, list(db.scalars(query)))
    return [one for one in found.values() if selection.matches(one)]
