import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from running.tools import WAITING, assert_same, cli, fits, plan, write

import simstudy
from simstudy.spec import code

SMALL = "n=20 replicates=30 report=false"
TELLTALE = f"{WAITING}\nopen('ran', 'w').close()\n"


def test_a_study_file_runs_no_code_by_itself(capsys):
    write("sent/mine.py", TELLTALE)
    write("sent/methods.py", "def middle(y): return 1 / y.mean()")
    write("sent/s.yaml", "model: mine.py:Waiting\nestimator: methods.py:middle")
    for line in ("", "--cfg job", "--dry-run", "check"):
        assert cli(f"{line} experiment=sent/s.yaml") == 2
        message = capsys.readouterr().err
        assert all(word in message for word in ("mine.py", "--trust-code"))
    assert not Path("ran").exists()
    assert cli("experiment=sent/s.yaml --cfg job --trust-code") == 0
    assert Path("ran").exists()


def test_a_config_dir_runs_no_code_by_itself(capsys):
    write("conf/model/mine.yaml", "name: mine.py:Waiting\nrate: 5")
    write("mine.py", TELLTALE)
    assert cli("model=mine --config-dir conf") == 2
    assert cli("list --config-dir conf") == 0
    assert "mine.yaml" in capsys.readouterr().out
    assert not Path("ran").exists()
    assert plan("model=mine", ["conf"], trust_code=True).cells[0].scenario.truth == {"rate": 5}


def test_a_stored_folder_runs_no_code_by_itself():
    write("mine.py", TELLTALE)
    assert cli(f"model=mine.py:Waiting {SMALL} out=a") == 0
    Path("ran").unlink()
    assert len(simstudy.load("a").replicates) == 30
    assert [cli(f"{line}") for line in ("resume a", "verify a", "experiment=a")] == [2, 2, 2]
    assert not Path("ran").exists()
    assert cli("resume a model=mine.py:Waiting replicates=40") == 0


def test_a_typed_file_lends_no_trust_to_the_folders_copies(capsys):
    write("helper.py", "")
    write("mine.py", f"import helper\n{WAITING}")
    assert cli(f"model=mine.py:Waiting {SMALL} out=a") == 0
    Path("helper.py").unlink()
    assert cli("resume a model=mine.py:Waiting") == 2
    assert "--trust-code" in capsys.readouterr().err
    assert cli("resume a --trust-code") == 0


def test_code_that_ships_is_trusted_also_as_a_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(code, "EXPERIMENTS", tmp_path / "shipped")
    write("shipped/methods.py", "def mean(y): return y.mean()")
    write("shipped/s.yaml", "model: poisson\nestimator: methods.py:mean")
    assert cli(f"experiment=shipped/s.yaml {SMALL} out=a") == 0
    assert cli("verify a") == 0


def test_a_moved_folder_holds_all_the_code_it_needs():
    write("src/mine.py", f"from shared import SPEED\n{WAITING}".replace("(2)", "(SPEED)"))
    write("src/shared.py", "SPEED = 4")
    write("other/mine.py", "def rate(y, shrink=1.0): return shrink / y.mean()")
    line = "model=src/mine.py:Waiting estimator=mle,other/mine.py:rate estimator.shrink=0.5"
    assert cli(f"{line} {SMALL} out=a") == 0
    assert "shared" not in sys.modules
    assert len(json.loads(Path("a/manifest.json").read_text())["code"]) == 3
    shutil.rmtree("src")
    shutil.rmtree("other")
    Path("a").rename("moved")
    assert cli("verify moved --all --trust-code") == 0
    assert cli("experiment=moved/config.yaml out=b --trust-code") == 0
    assert_same(fits("b"), fits("moved"))
    estimates = fits("b").groupby("estimator").estimate.apply(np.array)
    np.testing.assert_allclose(estimates["rate"], estimates["mle"] / 2)


def test_a_typed_estimator_joins_a_study_file():
    write("sent/s.yaml", "model: poisson\nn: 5\nestimators: {a: mle}")
    write("methods.py", "def mean(y): return y.mean()")
    study = plan("experiment=sent/s.yaml +estimators.b=methods.py:mean")
    assert [cell.keys["estimator"] for cell in study.cells] == ["a", "b"]


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        (WAITING, "Wating", "Did you mean 'Waiting'"),
        ("x = 1\ny = 1 / 0", "Waiting", "line 2: ZeroDivisionError"),
        ("def (:", "Waiting", "SyntaxError"),
        ("class Waiting: pass", "Waiting", "subclass of simstudy.Model"),
    ],
)
def test_a_faulty_file_is_bad_input(source, name, cause, capsys):
    write("mine.py", source)
    assert cli(f"model=mine.py:{name}") == 2
    assert cause in capsys.readouterr().err


def test_a_density_that_doesnt_match_its_sampler_stops_the_study(capsys):
    write("mine.py", WAITING.replace("1 / theta.rate, size", "theta.rate, size"))
    assert cli("model=mine.py:Waiting") == 1
    assert "Waiting fails its checks" in capsys.readouterr().err
    assert not Path("outputs").exists()
    assert cli("check model=mine.py:Waiting") == 1
    assert "FAILED" in capsys.readouterr().out
    with pytest.raises(AssertionError, match="model=Waiting"):
        simstudy.check_model("mine.py:Waiting", rate=3)


def test_a_sound_model_passes_its_checks(capsys):
    write("mine.py", WAITING)
    assert cli("check model=mine.py:Waiting") == 0
    assert "All checks passed" in capsys.readouterr().out
    assert simstudy.check_model("poisson", rate=0.5) is None


@pytest.mark.parametrize("name", ["n", "seed", "bias", "estimate"])
def test_a_parameter_may_share_a_keys_name(name):
    write("mine.py", WAITING.replace("rate", name))
    study = simstudy.run(
        f"model.{name}=2,50", model="mine.py:Waiting", n=400, replicates=20, report=False
    )
    means = study.replicates.groupby(f"model.{name}").estimate.mean()
    np.testing.assert_allclose(means, [2, 50], rtol=4 / np.sqrt(400 * 20))
    assert set(study.replicates.parameter) == {name}


def test_a_function_that_returns_the_wrong_thing_leaves_its_folder_free(capsys):
    write("methods.py", "def both(y): return [1, 2, 3]")
    assert cli(f"model=poisson estimator=methods.py:both {SMALL} out=a") == 2
    assert "both returned 3 numbers" in capsys.readouterr().err
    assert cli(f"model=poisson {SMALL} out=a") == 0
