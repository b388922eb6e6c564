"""Whatever is done to a study, it equals a fresh run, and no valid fit is lost or made twice."""

import os
import random
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from running.tools import assert_same, cli, fits, write

import simstudy

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="kills a forked copy of the test"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

THOROUGH = bool(os.environ.get("THOROUGH"))  # 40 histories and every moment, in about two minutes
METHODS = """
from pathlib import Path

CONSTANT = {constant}  # {comment}


def logged(estimate):
    with open({log!r}, "a") as log:
        print(float(estimate), file=log)
    return {{"mu": estimate}}


def shifted(by):
    return lambda y: logged(y.mean() + by)


def plain(y, weight=1.0):
    return logged(weight * y.mean() + CONSTANT)


def reading(y):
    return logged(y.mean() + float(Path(__file__).with_name("shift.txt").read_text()))


def importing(y):
    import tuning

    return logged(y.mean() + tuning.shift())


enclosed = shifted({closure})
"""
NAMES = ("plain", "reading", "importing", "enclosed")


class Project:
    """What a user has written and asked for. No two versions of a method give one estimate."""

    def __init__(self):
        self.versions = dict.fromkeys(("constant", "closure", "file", "module", "comment"), 0)
        self.sweeps = {"n": [5], "model.sigma": [1], "weight": [1.0]}
        self.estimators, self.replicates = ["plain", "reading", "importing"], 6
        self.save()

    def save(self):
        own = {name: 10 * at + self.versions[name] for at, name in enumerate(self.versions, 1)}
        write("methods.py", METHODS.format(**own, log=str(Path("calls").absolute())))
        write("shift.txt", str(own["file"]))
        write("tuning.py", f"def shift(): return {own['module']}\ndef idle(): {own['comment']}")

    def change(self, rng):
        """Edits the files, or returns an override."""
        absent = [name for name in NAMES if name not in self.estimators]
        match rng.choice(["edit", "edit", "edit", "sweep", "sweep", "more", "add", "drop"]):
            case "sweep":
                key = rng.choice([k for k in self.sweeps if k != "weight" or "plain" not in absent])
                self.sweeps[key].append(value := self.sweeps[key][-1] + 1)
                return f"{key.replace('weight', 'estimators.plain.weight')}={value}"
            case "more":
                self.replicates += 3
                return f"replicates={self.replicates}"
            case "add" if absent:
                self.estimators.append(name := rng.choice(absent))
                return f"estimator=methods.py:{name}"
            case "drop" if len(self.estimators) > 1:
                self.estimators.remove(name := rng.choice(self.estimators))
                if name == "plain":
                    self.sweeps["weight"] = [1.0]
                return f"~estimators.{name}"
        name = rng.choice(list(self.versions))
        self.versions[name] = rng.choice(list({0, 1, 2} - {self.versions[name]}))
        self.save()
        return ""

    def run(self, out):
        sweeps = {key: ",".join(map(str, values)) for key, values in self.sweeps.items()}
        weight = f"estimator.weight={sweeps['weight']}" if "," in sweeps["weight"] else ""
        estimators = ",".join(f"methods.py:{name}" for name in self.estimators)
        assert not cli(
            f"model=normal model.sigma={sweeps['model.sigma']} n={sweeps['n']} {weight} jobs=1 "
            f"estimator={estimators} replicates={self.replicates} report=false out={out}"
        )


def stored_estimates(folder):
    """In the tables or under superseded/."""
    parts = Path(folder).rglob("part-*.parquet")
    return {estimate for part in parts for estimate in pd.read_parquet(part).estimate}


def computed():
    calls = Path("calls")
    estimates = set(map(float, calls.read_text().split())) if calls.exists() else set()
    calls.unlink(missing_ok=True)
    return estimates


def killed(line, step):
    """Run a command, and kill it just before its step-th change to the folder. False if it ends."""
    if not (pid := os.fork()):
        steps, own = count(), os.getpid()

        def hook(event, arguments):
            if event in ("os.rename", "os.remove", "os.rmdir") and os.getpid() == own:
                is_ours = "study" in Path(os.fsdecode(arguments[0])).parts[-6:]
                if is_ours and next(steps) == step:
                    os.kill(own, signal.SIGKILL)

        try:
            sys.addaudithook(hook)
            os._exit(cli(line))
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def resume_again(line):
    """A drop that was carried out before the kill is refused the second time."""
    code = cli(line)
    assert code == 0 or ("~" in line and cli("resume study jobs=1 --trust-code") == 0)


def assert_as_fresh(project):
    shutil.rmtree("fresh", ignore_errors=True)
    project.run("fresh")
    computed()
    assert_same(fits("study"), fits("fresh"))
    assert Path("study/summary.csv").read_text() == Path("fresh/summary.csv").read_text()


@pytest.mark.parametrize("seed", range(40 if THOROUGH else 2))
@pytest.mark.slow
def test_any_history_equals_a_fresh_run(seed):
    rng, project = random.Random(seed), Project()
    project.run("study")
    for step in range(1, 11):
        line = f"resume study {project.change(rng)} jobs=1 --trust-code"
        before = stored_estimates("study")
        computed()
        if rng.random() < 0.4 and killed(line, rng.randrange(30)):
            assert not computed() & before
            assert before <= (before := stored_estimates("study"))
        resume_again(line)
        assert not computed() & before
        assert before <= stored_estimates("study")
        if step % 5 == 0:
            assert_as_fresh(project)


@pytest.mark.slow
def test_a_kill_at_any_moment_of_an_update_loses_no_fit():
    project = Project()
    project.run("original")
    before = stored_estimates("original")
    Path("original").rename("study")
    assert not cli("resume study estimator=methods.py:plain jobs=1")
    shutil.copytree("study", "saved")
    project.versions["file"], project.sweeps["model.sigma"] = 1, [1, 2]
    project.estimators.remove("importing")
    project.save()
    project.run("fresh")
    line = "resume study model.sigma=2 ~estimators.importing jobs=1 --trust-code"
    for step in count(step=1 if THOROUGH else 3):
        shutil.rmtree("study")
        shutil.copytree("saved", "study")
        computed()
        if not killed(line, step):
            break
        assert before <= stored_estimates("study")
        table = simstudy.load("study").replicates
        assert not table.duplicated(
            [*table.columns[: table.columns.get_loc("parameter") + 1]]
        ).any()
        resume_again(line)
        assert not computed() & before
        assert_same(fits("study"), fits("fresh"))
        assert len(pd.read_parquet("study/superseded/1/replicates")) == 2 * project.replicates
    assert step > 20
