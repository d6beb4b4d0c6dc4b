"""One night's step of the detector, beside Apache Otava's on the same series and window.

Otava pins other versions of NumPy and SciPy than ours, so it is installed into a throwaway
environment, and both are timed there in one process. The detector needs neither library.
"""

import gzip
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from perftasks.detect import HISTORY, judge, regression_starts

OTAVA = "apache-otava==0.8.0"
REPOSITORY = Path(__file__).resolve().parents[2]
SERIES = REPOSITORY.parent / "shared" / "data" / "series"
COUNT, BATCH, ROUNDS = 200, 20, 3


def simulated(nights):
    """With 3% noise. Every fourth has a step of 20%."""
    draw = random.Random(0)
    for number in range(COUNT):
        start = draw.randrange(nights // 3, nights) if number % 4 == 0 else nights
        yield [math.exp(draw.gauss(0, 0.03)) * (1.2 if n >= start else 1) for n in range(nights)]


def corpora():
    """Each with its name, and whether the target holds for it."""
    for name in ("injected", "hindsight"):
        if (path := SERIES / f"{name}.jsonl.gz").is_file():
            with gzip.open(path, "rt") as lines:
                found = [json.loads(line) for line in lines][:COUNT]
            yield f"{name}, 80 nights", [(s["values"], s["higher_is_better"]) for s in found], True
    for nights in (HISTORY, 30):
        yield f"simulated, {nights} nights", [(v, False) for v in simulated(nights)], nights > 30


def side_by_side(series):
    """CPU seconds a series, in turns of a few series, so that all meet the same noise."""
    from otava.analysis import compute_change_points

    cases = [(values, higher, [0.02 * value for value in values]) for values, higher in series]
    calls = {
        "Otava": lambda values, higher, spreads: compute_change_points(values),
        "regression_starts": lambda values, higher, spreads: regression_starts(values, higher),
        "judge": lambda values, higher, spreads: judge(values, higher, spreads=spreads),
    }
    rounds = [dict.fromkeys(calls, 0.0) for _ in range(ROUNDS)]
    for times in rounds:
        for first in range(0, len(cases), BATCH):
            for name, call in calls.items():
                start = time.thread_time()
                for case in cases[first : first + BATCH]:
                    call(*case)
                times[name] += (time.thread_time() - start) / len(cases)
    return {name: statistics.median(times[name] for times in rounds) for name in calls}


def main():
    from tests.speed.report import figure, finish

    if not SERIES.is_dir():
        print(f"     Only simulated series: the public ones are not in {SERIES}.")
    with tempfile.TemporaryDirectory() as folder:
        python = os.environ.get("OTAVA_PYTHON")  # one that has Otava already
        if not python:
            python = f"{folder}/bin/python"
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", OTAVA], check=True)
        command = [python, "-m", "tests.speed.detector", "--beside-otava"]
        timed = json.loads(subprocess.check_output(command, cwd=REPOSITORY))
    for name, times, has_target in timed:
        theirs = times.pop("Otava")
        for call, ours in times.items():
            what = f"{call} over Otava, {name}"
            detail = f"{ours * 1e6:.0f} µs and {theirs * 1e6:.0f} µs: {theirs / ours:.1f} times"
            if has_target:
                figure(what, ours / theirs, 1 / 20, detail=detail)
            else:
                print(f"     {what}: {ours / theirs:.3f} {detail}")
    finish()


if __name__ == "__main__":
    if sys.argv[1:] == ["--beside-otava"]:
        print(json.dumps([(name, side_by_side(s), target) for name, s, target in corpora()]))
    else:
        main()
