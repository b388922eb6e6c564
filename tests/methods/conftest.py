from itertools import count

import pytest

import simstudy


@pytest.fixture
def run(tmp_path):
    """`simstudy.run` on one core and without a report, into a new folder each time."""
    numbers = count()

    def study(*overrides, **keys):
        out = tmp_path / f"study{next(numbers)}"
        return simstudy.run(*overrides, **{"report": False, "jobs": 1, "out": out} | keys)

    return study
