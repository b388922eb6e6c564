import re
from pathlib import Path

import pytest
from running.tools import cli, plan, write

import simstudy
from simstudy.cli import main


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "Name a model"),
        ("model=mixtur", "Did you mean 'mixture'"),
        ("mixture", "model=mixture"),
        ("modle=mixture", "Did you mean 'model'"),
        ("model=mixture replicats=5", "Did you mean 'replicates'"),
        ("model=mixture model.mu2=5", "Did you mean 'model.mu[01]'"),
        ("model=mixture +model.mu2=5", "Did you mean 'model.mu[01]'"),
        ("model=mixture mu1=5", "model.mu1"),
        ("model=mixture estimator=nwton", "Did you mean 'newton'"),
        ("experiment=missing.yaml", "missing.yaml: No such file"),
        ("model=missing.py:Mine", "no file .*missing.py"),
        ("model=mine.py", "Name the class"),
        ("model=mixture n=0", "n is 0; it must be a whole number from 1"),
        ("model=mixture n=2.5", "n is 2.5"),
        ("model=mixture n=nan", "n is nan"),
        ("model=mixture n=true", "n is True"),
        ("model=mixture n=[]", "one size or more"),
        ("model=mixture n=", "no value"),
        ("model=mixture n=10,000", "without separators"),
        ("model=mixture n=1.000", "without separators"),
        ("model=mixture replicates=10,000", "without separators"),
        ("model=mixture n=100, 1000", "'1000' is not key=value"),
        ("model=mixture n=[100", "Can't read n="),
        ("model=mixture n=interval(1,9)", "Can't read n="),
        ("model=mixture n=1e8", "10,000,000"),
        ("model=mixture n=range(1,1000000000000)", "50,000 values"),
        ("model=mixture n=range(1,400) model.mu1=range(1,400)", "over 50,000 cells"),
        ("model=mixture replicates=1e9", "20,000,000"),
        ("model=mixture precision=1e-200", "the limit is"),
        ("model=mixture precision=0.01 replicates=5", "not both"),
        ("model=mixture model.weight=1.5", "model.weight is 1.5"),
        ("model=mixture model.mu1=nan", "model.mu1 is nan"),
        ("model=mixture level=95", "Did you mean level=0.95"),
        ("model=mixture seed=1,2", "Only model, assume, estimator and n sweep"),
        ("model=mixture seed=-1", "seed is -1"),
        ("model=mixture jobs=0", "jobs is 0"),
        ("model = mixture", "no spaces"),
        ("model=mixture scheduler=127.0.0.1", "no address"),
        ("model=mixture backend=ray", "Unknown backend"),
        ("model=mixture bands.bais=[0,1]", "Did you mean 'bias'"),
        ("model=mixture bands.bias=[1,0]", r"\[low, high\]"),
        ("model=mixture 'out=${oc.env:HOME}'", "interpolations"),
        ("model=mixture hydra.job.env_copy=[HOME]", "not supported"),
        ("model=mixture --dryrun", "Unrecognized"),
        ("model=mixture --config-dir nowhere", "not a folder"),
        ("model=mixture design=nowhere.parquet", r"Can't read .*nowhere\.parquet"),
        ("model=uniform estimator=em", "These apply: mle"),
        ("report nowhere", "not a study's folder"),
        ("resume", "DIR"),
    ],
)
def test_bad_input_exits_with_2_before_any_work(line, cause, capsys):
    assert cli(line) == 2
    assert re.search(cause, capsys.readouterr().err)
    assert not list(Path().iterdir())


def test_all_problems_are_reported_at_once(capsys):
    assert cli("model=mixture model.weight=0.3,1.5,2,-1 estimator.max_itre=5 level=95 n=0,9") == 2
    message = capsys.readouterr().err
    for cause in ("is 1.5", "is 2", "is -1", "'estimator.max_iter", "level=0.95", "n is 0"):
        assert cause in message


def test_a_folder_with_files_is_never_written_over(capsys):
    write("mine/notes.txt", "keep")
    assert cli("model=poisson out=mine") == 2
    assert cli("model=poisson out=mine/notes.txt") == 2
    assert "already holds files" in capsys.readouterr().err
    assert [path.read_text() for path in Path("mine").iterdir()] == ["keep"]


def test_ten_thousand_cells_are_within_the_limit():
    assert len(plan("model=poisson model.rate=range(1,11) n=range(1,1001)").cells) == 10_000


@pytest.mark.parametrize(
    ("model", "key", "meant"),
    [
        ("mixture", "mu1", "model.mu1"),
        ("mixture", "wieght", "model.weight"),
        ("mixture", "modle.mu1", "model.mu1"),
        ("mixture", "starts", "estimator.starts"),
        ("mixture", "band.bias", "bands.bias"),
        ("mixture", "replicate", "replicates"),
        ("mixture", "estimand.a", "estimands"),
        ("scipy", "model.scale", "model.params.scale"),
        ("poisson", "sigma", None),
        ("poisson", "foo.bar", None),
    ],
)
def test_only_keys_that_exist_are_suggested(model, key, meant, capsys):
    assert cli(f"model={model} {key}=1") == 2
    message = capsys.readouterr().err.replace(f"'{key}'", "")
    assert re.findall(r"'([\w.]+)'", message) == ([meant] if meant else [])


def test_a_message_that_quotes_a_file_cannot_steer_the_terminal(capsys):
    Path("a.csv").write_text("\x1b[2Jheight,x\n1,2\n3,4\n")
    assert main(["fit", "a.csv", "model=normal", "y=weight"]) == 2
    assert "\x1b" not in capsys.readouterr().err


def test_an_edited_config_is_checked_when_its_study_is_only_read():
    study = simstudy.run(model="poisson", n=5, replicates=5, report=False)
    config = study.path / "config.yaml"
    text = config.read_text()
    config.write_text(text.replace("failures: each", "failures: Common"))
    assert simstudy.load(study.path).analysis.rules.failures == "common"
    for old, new in [("each", "comon"), ("[-0.1, 0.1]", "[0.1, -0.1]"), ("[-0.1, 0.1]", "0.1")]:
        config.write_text(text.replace(f": {old}", f": {new}"))
        with pytest.raises(simstudy.InputError, match=r"failures|bands\.bias"):
            str(simstudy.load(study.path))
