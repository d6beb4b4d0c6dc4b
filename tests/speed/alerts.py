"""Real nights on this machine, with default settings: quiet, under load, slowed, and mended.

`python -m tests.speed.alerts 3 3 10` makes a fresh trial for each number of processes a night.
"""

import os
import statistics
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from itertools import count

from perftasks.warehouse import alerts, evidence
from tests.rig.project import night
from tests.speed.report import figure, finish, scratch_project

QUIET_NIGHTS = 30
PATIENCE = 5
# The median of short timings of a loop, whose length is in the file `work`.
PROGRAM = """
import json, statistics, timeit
steps = int(open("work").read())
times = timeit.repeat(lambda: sum(i * i % 7 for i in range(steps)), number=1, repeat=15)
row = {"benchmark": "loop", "metric": "time", "unit": "s", "better": "lower"}
print(json.dumps(row | {"value": statistics.median(times)}))
"""
SUITE = {"benchmark": "command", "run": ["python3", "-c", PROGRAM]}


@contextmanager
def outside_load():
    spin = [sys.executable, "-c", "while True: pass"]
    spinners = [subprocess.Popen(spin) for _ in range(2 * len(os.sched_getaffinity(0)))]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def against_the_code(project):
    found = project.read(alerts.listed)
    return sum(any(change.blame != "host" for _, change in a.changes) for a in found)


def regression_mails(project):
    return sum("Recovered:" not in mail["Subject"] for mail in project.mails)


def is_open(project):
    return bool(project.read(alerts.listed, only_open=True))


def nights_until(condition, run_night):
    for nights in range(1, PATIENCE + 1):
        run_night()
        if condition():
            return nights
    return float("inf")


def describe_noise(project):
    noise = statistics.stdev(project.values) / statistics.mean(project.values)
    print(f"     {noise:.1%} between nights")
    verdicts = Counter(e.verdict for e in project.read(evidence.of_series, [1]))
    print(f"     measured again: {dict(verdicts)}", flush=True)


def trial(project, processes):
    project.configure(
        hosts={"local": {"canary": True}}, suites={"loop": SUITE | {"repeat": processes}}
    )
    work, numbers = project.folder / "work", count()
    work.write_text("100000")
    project.pause = 2  # each poke starts a process on the machine that is being timed

    def run_night():
        project.run(next(numbers))

    for _ in range(QUIET_NIGHTS):
        run_night()
    figure(f"regression mails in {QUIET_NIGHTS} unchanged nights", regression_mails(project), 1)
    describe_noise(project)

    before = against_the_code(project)
    with outside_load():
        run_night()
    run_night()
    figure("alerts against the code from a night under load", against_the_code(project) - before, 0)

    before = regression_mails(project)
    work.write_text("130000")
    figure(
        "nights to mail 30% more work",
        nights_until(lambda: is_open(project), run_night),
        2,
    )
    run_night()
    work.write_text("100000")
    was_open = is_open(project)
    closed = nights_until(lambda: not is_open(project), run_night) if was_open else float("inf")
    figure("nights for its mend to close the alert", closed, 3)
    figure("regression mails for it", regression_mails(project) - before, 1, 1)
    for found in project.read(evidence.of_series, [1]):
        if found.night >= night(QUIET_NIGHTS):
            print(f"     night {(found.night - night(0)).days + 1}: {found.text}")


if __name__ == "__main__":
    for processes in map(int, sys.argv[1:] or [3]):
        with scratch_project() as project:
            trial(project, processes)
    finish()
