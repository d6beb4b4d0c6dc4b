"""alert: judges the suspects and queues the mail of all that is news, in one transaction."""

from __future__ import annotations

from dataclasses import replace
from datetime import date, timedelta

import sqlalchemy as sa

from perftasks.alerts import news, sharing, trouble
from perftasks.alerts.audience import audiences
from perftasks.alerts.findings import findings
from perftasks.alerts.judging import record
from perftasks.alerts.lasting import with_troubles
from perftasks.alerts.news import AlertNews
from perftasks.alerts.night_letter import News, night_letter
from perftasks.alerts.trouble import Trouble
from perftasks.pipeline.confirm import excuse_the_rest
from perftasks.pipeline.detect import chosen_of, sift, suspects_of, to_judge
from perftasks.pipeline.posting import post
from perftasks.pipeline.site import Site
from perftasks.warehouse import attempts, mails, runs
from perftasks.warehouse.runs import Job

# An improvement that no mail has carried by then is left to the weekly summaries.
IMPROVEMENTS_RIDE = timedelta(days=21)


def alert(site: Site, run_id: str, jobs: list[Job] | None = None) -> None:
    with site.warehouse.write() as db:
        run = runs.get(db, run_id)
        paused = runs.paused(db, site.today())
        troubles = trouble.of_run(db, run, paused, jobs)
        for attempt in to_judge(site, db, run_id):
            sift(site, db, attempt.id)
        # Asked again, since sifting hands another live run's attempts back to it.
        for attempt in to_judge(site, db, run_id):
            suspects = suspects_of(attempt)
            excuse_the_rest(site, db, attempt, suspects)
            record(db, findings(db, chosen_of(site, db, attempt.suite, suspects)))
            attempts.update(db, attempt, awaits_judging=False, suspects=None)
            if attempt.run_id != run_id and attempt.host not in paused:
                troubles += [
                    replace(found, text=f"(Night of {attempt.night}) {found.text}")
                    for found in trouble.of_attempt(db, attempt)
                ]
        told = AlertNews() if site.config_error else news.take(db, run.night)
        troubled = {(t.host, suite) for t in troubles if t.host and t.is_news for suite in t.suites}
        before = trouble.gists_before(db, run, troubled)
        subjects = _queue(site, db, News(run.night, run_id), told, troubles, before)
    for subject in dict.fromkeys(subjects):
        site.say(f"News: {subject}")
    if not subjects:
        site.say("No news.")


def report_broken_config(site: Site, night: date) -> None:
    """A night is being lost, so this is mailed on each night that it lasts."""
    site.fall_back_on_defaults()
    lines = str(site.config_error).splitlines()
    troubles = [Trouble("failed", f"{night} {line}", line) for line in lines]
    with site.warehouse.write() as db:
        _queue(site, db, News(night, None), AlertNews(), troubles, set())


def _queue(
    site: Site,
    db: sa.Connection,
    blank: News,
    told: AlertNews,
    troubles: list[Trouble],
    before: set[str],
) -> list[str]:
    untold = mails.take_untold(db, (found.key for found in troubles if found.is_news))
    fresh = {found.key: found for found in troubles if found.key in untold}
    letters = {}
    for audience in audiences(site.settings):
        own = [found for found in fresh.values() if audience.hears(*found.suites)]
        share = sharing.with_alerts(db, site.config_if_sound, audience, blank, told)
        if share := with_troubles(db, audience, share, own, before):
            recent = sharing.gains_since(db, blank.night - IMPROVEMENTS_RIDE)
            gains = sharing.take_untold(db, audience, recent, "night")
            letters[audience] = night_letter(replace(share, improvements=gains))
    return list(post(site, db, letters).values())
