"""What a log says of a run's progress."""

from types import SimpleNamespace

from simstudy.engine import progress


def test_the_time_left_does_not_count_the_start(monkeypatch, capsys):
    clock = iter([0, 12, 30])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with progress.Progress(362) as run:
        run.add(2)
        run.add(180)
    assert capsys.readouterr().err.splitlines() == [
        "2 of 362 fits (0%) in 00:12.",
        "182 of 362 fits (50%) in 00:30; about 00:18 to go.",
    ]
