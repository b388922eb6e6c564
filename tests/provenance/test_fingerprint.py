import subprocess
import sys
import threading

import pytest

from simstudy.provenance.fingerprint import fingerprint
from simstudy.provenance.modules import modules_digest

SOURCE = '''
import enum, functools, logging
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

LIMIT = 1.5
UNUSED = 10
WEIGHTS = np.array([0.25, 0.75])
TABLE = pd.DataFrame({"arm": ["a", "b"], "shift": [0.125, 2.0]})
NAMES = {"low", "high", "middle"}
LAW = stats.norm(scale=3.5)
Pair = namedtuple("Pair", "first second")
log = logging.getLogger("fits")


class Side(enum.Enum):
    LEFT = -11


@dataclass(frozen=True)
class Tuning:
    steps: int = 25

    @property
    def twice(self):
        return 2 * self.steps


def scaled(factor):
    return lambda y: y * factor


@functools.lru_cache
def cached():
    return 0.375


@np.errstate(all="ignore")
def quiet(y):
    return y + 404


@np.vectorize
def each(x):
    return x + 505


def in_formula(x):
    return x + 606


def even(k):
    return k == 0 or odd(k - 1)


def odd(k):
    return k != 0 and even(k - 1) and 707


by_seven, partly = scaled(7), functools.partial(quiet, y=808)


def other(y):
    return y.max() + UNUSED


def f(y, trim=0.1, *, power=9):
    """An estimator."""
    log.debug("y ~ in_formula(x)")
    inner = [min(value, LIMIT) for value in by_seven(y)]  # clipped
    shared = WEIGHTS, TABLE, NAMES, LAW, Pair, Side, Tuning().twice
    return np.mean(inner), shared, cached(), each, partly, even(4)
'''


def digest_of(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return fingerprint(names["f"]).digest


def edited(source, old, new):
    assert source.count(old) == 1
    return source.replace(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("LIMIT = 1.5", "LIMIT = 1.25"),
        ("0.75", "0.7"),
        ("0.125", "0.1"),
        ('"middle"', '"centre"'),
        ("3.5", "3"),
        ("first second", "second first"),
        ("-11", "-12"),
        ("= 25", "= 26"),
        ("2 * self", "3 * self"),
        ("scaled(7)", "scaled(8)"),
        ("y * factor", "y / factor"),
        ("0.375", "0.5"),
        *((str(number), "1") for number in (404, 505, 606, 707, 808)),
        ("trim=0.1", "trim=0.2"),
        ("power=9", "power=9.0"),
        ("np.mean", "np.median"),
        ("min(value", "max(value"),
    ],
)
def test_whatever_a_function_reaches_counts(old, new):
    assert digest_of(edited(SOURCE, old, new)) != digest_of(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# clipped", "\n    # held\n"),
        ('    """An estimator."""\n', ""),
        ("UNUSED = 10", "UNUSED = 11"),
        ("y.max()", "y.min()"),
        ("def f(", "def g(y):\n    return 1\n\n\ndef f("),
        ("class Tuning:", 'class Tuning:\n    """How hard to try."""'),
    ],
)
def test_what_it_does_not_reach_changes_nothing(old, new):
    assert digest_of(edited(SOURCE, old, new)) == digest_of(SOURCE)


def test_another_process_finds_the_same():
    script = (
        "from simstudy.provenance.fingerprint import fingerprint\n"
        f"{SOURCE}\nprint(fingerprint(f).digest)"
    )
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert found.stdout.strip() == digest_of(SOURCE)


def test_code_that_may_reach_anything_depends_on_everything():
    source = "K = 1\ndef f(name): return globals()[name]"
    assert digest_of(source) != digest_of(source.replace("1", "2"))


def test_what_cannot_be_looked_into_is_never_the_same():
    lock, stream = threading.Lock(), (letter for letter in "ab")
    assert fingerprint(lambda: stream).digest != fingerprint(lambda: stream).digest
    assert fingerprint(lambda: lock).digest == fingerprint(lambda: lock).digest


def test_a_module_counts_without_its_comments_and_unmentioned_functions():
    source = b"K = 2\ndef used(): return inner()\ndef inner(): return 3\ndef idle(): return 4"

    def differs(old, new, names=("used",)):
        before, after = (
            modules_digest([s], set(names)) for s in (source, source.replace(old, new))
        )
        return before != after

    assert differs(b"2", b"5")
    assert differs(b"3", b"5")
    assert not differs(b"4", b"5")
    assert differs(b"4", b"5", ["getattr"])
    assert not differs(b"K = 2", b'"""Tuning."""\nK = 2  # two')
