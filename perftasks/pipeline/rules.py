"""Makes and undoes mutes and exclusions, and judges their series again at once."""

from __future__ import annotations

from datetime import date

import sqlalchemy as sa

from perftasks.alerts.findings import findings
from perftasks.alerts.judging import record
from perftasks.alerts.states import checked_note
from perftasks.model import InputError, printable
from perftasks.pipeline.detect import with_min_change
from perftasks.pipeline.site import Site
from perftasks.warehouse import alerts, rules
from perftasks.warehouse.rules import Selection
from perftasks.warehouse.series import Series

Nights = tuple[date | None, date | None]


def add(
    site: Site, kind: str, selection: Selection, nights: Nights, who: str, why: str
) -> tuple[int, int]:
    """Returns the rule's id, and how many series it matches now."""
    first, last = nights
    if not (why := checked_note(why)):
        raise InputError("The reason is empty. Say why, for whoever finds this later.")
    if first and last and last < first:
        raise InputError(f"The last night, {last}, is before the first, {first}. Swap them.")
    if kind == rules.MUTE and last and last < site.today():
        raise InputError(
            f"The last night, {last}, has passed. Give {site.today()} or a later date."
        )
    with site.warehouse.write() as db:
        found = require(db, selection)
        values = {"first": first, "last": last, "who": printable(who), "why": why}
        rule_id = rules.add(db, kind, selection, **values)
        if kind == rules.EXCLUDE:
            record(db, findings(db, with_min_change(site, db, found)))
    return rule_id, len(found)


def undo(site: Site, kind: str, rule_id: int, who: str) -> None:
    with site.warehouse.write() as db:
        rule = next((rule for rule in rules.listed(db, kind) if rule.id == rule_id), None)
        if rule is None:
            raise InputError(f"There is no rule {rule_id} to undo. `perftasks {kind}` lists them.")
        rules.undo(db, rule, printable(who))
        record(db, findings(db, with_min_change(site, db, rules.selected(db, rule))))
        for alert in alerts.listed(db, only_open=True):  # a mute may have kept it out of the mail
            alerts.update(db, alert.id, awaits_telling=True)


def require(db: sa.Connection, selection: Selection) -> list[Series]:
    if found := rules.selected(db, selection):
        return found
    raise InputError(f"No series matches ({selection}). `perftasks results` shows their names.")
