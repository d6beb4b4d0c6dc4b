"""Seeded series with the kinds of noise that real hosts have."""

import numpy as np

from perftasks.detect import judge


def _runs(random, nights):
    slow, values = False, random.normal(size=nights)
    for night in range(nights):
        slow = random.random() < (0.5 if slow else 1 / 6)
        values[night] += 6 * slow
    return values


def _wander(random, nights):
    values = random.normal(size=nights)
    for night in range(1, nights):
        values[night] = 0.6 * values[night - 1] + 0.8 * values[night]
    return values


# In standard deviations of the usual night.
NOISES = {
    "normal": lambda random, n: random.normal(size=n),
    "heavy tails": lambda random, n: random.standard_t(3, n),
    "skewed": lambda random, n: random.lognormal(0, 0.9, n),
    "gaps": lambda random, n: np.where(random.random(n) < 0.2, np.nan, random.normal(size=n)),
    "two modes": lambda random, n: random.normal(size=n) + 6 * (random.random(n) < 0.25),
    "two modes in runs": _runs,
    "wander": _wander,
}


def series(kind, seed, nights=80, noise=0.05):
    return np.exp(noise * NOISES[kind](np.random.default_rng(seed), nights))


def suspect_share(kind, series_count, first=3, last=60):
    verdicts = [
        judge(values[:nights], False, spreads=0.03 * values[:nights]).suspect
        for values in (series(kind, seed, last) for seed in range(series_count))
        for nights in range(first, last + 1)
    ]
    return np.mean(verdicts)
