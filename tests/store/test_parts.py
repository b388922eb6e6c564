from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy.errors import InputError, StudyError
from simstudy.records import CellRecord, Estimand, Limit, Replicates
from simstudy.store import writer
from simstudy.store.create import new_folder, plan_files, write_plan
from simstudy.store.folder import StudyFolder
from simstudy.store.lock import locked
from simstudy.store.parts import read_segments
from simstudy.store.ranges import gaps
from simstudy.store.writer import FitWriter

WIDE = CellRecord(
    {"model": "a", "estimator": 'é\t"', "n": 5, "model.mu": 1},
    [Estimand("mu", 1, 0.5), Estimand("sd", 2, limit=Limit("expon", 1, -1)), Estimand("z", 0)],
    replicates=50_000,
)
NARROW = CellRecord(
    {"model": "b", "estimator": "e", "n": 7, "model.mu": None}, [Estimand("p", 0)], 9
)


def made_up(cell, start, stop):
    replicate = np.arange(start, stop)
    estimate = np.sin(replicate[:, None] + np.arange(len(cell.estimands)) / 7)
    estimate[replicate % 5 == 0] = np.nan
    return Replicates(
        replicate,
        (replicate % 6).astype(np.int8),
        estimate,
        se=estimate**2 if cell is WIDE else None,
        iterations=replicate.astype(np.int32),
        on_other_mode=replicate % 2 == 0,
        message=np.where(replicate % 6 == 5, "boom", None),
    )


def store(path, pieces, manifest=None):
    write_plan(path, plan_files({}, [WIDE, NARROW], manifest or {"format": 1}, {}))
    with FitWriter(path, [WIDE, NARROW]) as fit_writer:
        for piece in pieces:
            fit_writer.add(piece[0], made_up(*piece))
            fit_writer.save()
    return StudyFolder(path)


def assert_equal(found, expected):
    for name, array in vars(expected).items():
        np.testing.assert_array_equal(getattr(found, name), array, strict=True)


def test_fits_come_back_exactly_whatever_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "PART_BYTES", 2**22)
    folder = store(
        tmp_path, [(WIDE, 30_000, 50_000), (NARROW, 0, 9), (WIDE, 3, 30_000), (WIDE, 0, 3)]
    )
    assert [replace(cell, known=()) for cell in folder.cells] == [WIDE, NARROW]
    assert len(list(tmp_path.glob("replicates/*"))) > 1
    assert_equal(folder.read(WIDE), made_up(WIDE, 0, 50_000))
    assert_equal(folder.read(NARROW), made_up(NARROW, 0, 9))
    assert_equal(folder.read_range(WIDE, range(2, 30_001)), made_up(WIDE, 2, 30_001))


def test_pandas_reads_one_long_table(tmp_path):
    store(tmp_path, [(NARROW, 0, 9), (WIDE, 0, 2)])
    frame = pd.read_parquet(tmp_path / "replicates")
    assert list(frame.columns[:6]) == [*WIDE.keys, "replicate", "parameter"]
    assert list(frame.parameter[9:]) == ["mu", "sd", "z"] * 2
    assert list(frame.status[:3]) == ["converged", "boundary", "iteration_limit"]
    assert frame["model.mu"].isna().sum() == frame.n.eq(7).sum() == 9
    assert frame.estimate.iloc[-1] == np.sin(1 + 2 / 7)


def test_saving_often_makes_no_more_files(tmp_path):
    folder = store(tmp_path, [(WIDE, start, start + 1) for start in range(30)])
    assert len(list(tmp_path.glob("replicates/*"))) == 1
    assert folder.missing(WIDE) == [range(30, 50_000)]
    assert folder.read(NARROW).estimate.shape == (0, 1)


def test_any_changed_byte_or_lost_tail_is_noticed(tmp_path):
    store(tmp_path, [(NARROW, 0, 9)])
    [part] = tmp_path.glob("replicates/*")
    sound = part.read_bytes()
    assert read_segments(part)
    for place in range(0, len(sound), 3):
        for content in (
            sound[:place],
            sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :],
        ):
            part.write_bytes(content)
            assert read_segments(part) is None
    with pytest.raises(StudyError, match=part.name):
        StudyFolder(tmp_path).read(WIDE)


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"format 3.*newer simstudy"):
        store(tmp_path, [], {"format": 3})


def test_two_runs_in_one_second_get_two_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with new_folder(None, "a") as one, new_folder(None, "a") as two, new_folder(None, "a") as three:
        assert len({one, two, three}) == 3
        with pytest.raises(InputError, match="Another process"), locked(one):
            pass


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9))), st.integers(1, 30))
def test_gaps_are_the_complement(runs, replicates):
    held = [range(start, start + length) for start, length in runs]
    found = [replicate for gap in gaps(held, replicates) for replicate in gap]
    assert found == sorted(set(range(replicates)).difference(*held))
