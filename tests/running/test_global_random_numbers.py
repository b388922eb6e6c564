"""Python's `random` is seeded for every call that draws from it, however seldom one does."""

import random

import simstudy


def draw(rng, n, mu=0.0):
    return rng.random(n)


def always(y):
    return {"mu": random.random()}


def seldom(y):
    return {"mu": random.random() if y[0] > 0.97 else -1.0}


def test_a_rare_draw_gets_the_number_that_it_would_if_all_drew(tmp_path):
    keys = {"n": 3, "replicates": 300, "jobs": 1, "report": False, "out": tmp_path}
    fits = simstudy.run(model=draw, estimator=[always, seldom], **keys).replicates
    fits = fits.pivot(index="replicate", columns="estimator", values="estimate")
    drawn = fits[fits.seldom >= 0]
    assert len(drawn) > 2
    assert drawn.seldom.equals(drawn.always)
    assert fits.always.is_unique
