"""No state of the cache changes a number."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from compiler.formulas import compiled, one_each
from scipy import special

from simstudy.native.cache import cached

CODE = bytes(range(256))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMSTUDY_CACHE", str(tmp_path / "new" / "cache"))
    return tmp_path / "new" / "cache"


def test_what_was_built_is_not_built_again(folder):
    assert cached("a", lambda: CODE) == cached("a", pytest.fail) == CODE


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-1], lambda b: b + b"0", lambda b: b[:99] + b"?" + b[100:]],
)
def test_a_damaged_file_is_replaced(folder, damage):
    cached("a", lambda: CODE)
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert cached("a", lambda: CODE) == cached("a", pytest.fail) == CODE


def test_a_file_under_another_name_is_not_used(folder):
    cached("a", lambda: b"other")
    (folder / "a.kernel").rename(folder / "b.kernel")
    assert cached("b", lambda: CODE) == CODE


def test_a_cache_that_cannot_be_written_only_costs_time(folder):
    folder.parent.write_text("a file, where the folder should be")
    assert cached("a", lambda: CODE) == CODE


def test_many_writers_leave_one_whole_file(folder):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: cached("a", lambda: CODE * 999), range(32))) == {CODE * 999}
    assert [path.name for path in folder.iterdir()] == ["a.kernel"]


WORKER = """
import pickle, sys
likelihood, data, theta = pickle.load(sys.stdin.buffer)
found = likelihood.derivatives(data, theta)
pickle.dump((found, "simstudy.compiler.loops" in sys.modules), sys.stdout.buffer)
"""


def test_a_likelihood_travels_and_gives_the_same_bits_from_any_cache(folder):
    def elsewhere(weight):
        likelihood = compiled(lambda d, t: np.log(special.i0(t.a * d.y)) - weight * t.b**2, data)
        here = likelihood.derivatives(data, theta)
        sent = cloudpickle.dumps((likelihood, data, theta))
        own = os.environ | {"SIMSTUDY_CACHE": str(folder / "theirs")}
        answer = subprocess.check_output([sys.executable, "-c", WORKER], input=sent, env=own)
        there, has_compiled = cloudpickle.loads(answer)
        for found, wanted in zip(there, here, strict=True):
            np.testing.assert_array_equal(found, wanted)
        return has_compiled

    data, theta = one_each(y=[0.3, 2]), np.array([[1.0, 2], [3, 4]])
    assert [elsewhere(0.3), elsewhere(0.3), elsewhere(0.7)] == [True, False, False]
