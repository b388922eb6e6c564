"""The keys of a study of any generator and any method, from every source and back from YAML."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import simstudy
from simstudy.errors import InputError
from simstudy.spec import compose
from simstudy.spec.overrides import parse_overrides

CODE = """
import math
def trial(rng, n, effect=-0.5, arms=(1, 1), law="normal", cuts=None, link=math.exp): ...
def unsized(rng, size, weights: list[float] | None = None): ...
def method(data, level, rng, trim=0.1): ...
def risk(effect): ...
def named(rng, n, name="a"): ...
"""
TRIAL = ("model=my.py:trial", "estimator=my.py:method")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "my.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def composed(*overrides, trust_code=False, **keys):
    return compose.composed(compose.Request(parse_overrides(overrides) | keys, (), trust_code))


def read_back(config):
    with Path("again.yaml").open("w") as file:
        yaml.safe_dump(config.document(), file, sort_keys=False)
    again = composed("experiment=again.yaml", trust_code=True)
    assert (again.arms, again.keys) == (config.arms, config.keys)
    return again


def test_dotted_keys_keep_their_names_and_survive_yaml():
    config = composed(
        *TRIAL,
        *("estimands.group[T.b]=effect", "estimands.a:B=1.5", "estimands.risk=my.py:risk"),
        *("null_value.group[T.b]=1", "null_when.model.effect=0,1", "hypotheses.both=[a:B,risk]"),
        *("measures=[my.py:risk]", "failures=Common", "timeout=2"),
    )
    keys = read_back(config).keys
    assert list(keys["estimands"].items())[:2] == [("group[T.b]", "effect"), ("a:B", 1.5)]
    assert config.code.load(keys["estimands"]["risk"]).__name__ == "risk"
    assert keys["null_value"] == {"group[T.b]": 1}
    assert keys["null_when"] == {"model.effect": [0, 1]}
    assert keys["hypotheses"] == {"both": ["a:B", "risk"]}
    assert (keys["failures"], keys["timeout"]) == ("common", 2)
    stored = config.stored_document()
    assert [stored["estimands"]["risk"]] == stored["measures"] == ["code/my.py:risk"]


def test_functions_from_python_are_loaded_by_name():
    config = composed("model=normal", "estimands.b=2", estimands={"a": min}, measures=max)
    assert config.code.load(config.keys["estimands"]["a"]) is min
    assert config.keys["estimands"]["b"] == 2
    assert config.code.load(*config.keys["measures"]) is max


@pytest.mark.parametrize(
    "line",
    ["estimands: {r: my.py:risk}", "measures: [my.py:risk]", "estimator: {assume: my.py:risk}"],
)
def test_a_study_file_runs_no_code_unless_trusted(folder, line):
    (folder / "study.yaml").write_text(f"model: normal\n{line}\n")
    with pytest.raises(InputError, match="--trust-code"):
        composed("experiment=study.yaml")


def test_a_function_model_sweeps_its_arguments():
    config = composed(*TRIAL, "model.law=t,normal", "model.arms=[1,2]", "model.cuts=[[1,2]]")
    [arm] = read_back(config).arms
    values = {"effect": [-0.5], "arms": [[1, 2]], "law": ["t", "normal"], "cuts": [[1, 2]]}
    assert arm.model.values == values


def test_a_function_without_n_has_one_cell_for_each_setting():
    config = composed("model=my.py:unsized,normal", "model.size=3", "n=7", TRIAL[1])
    assert [arm.n for arm in read_back(config).arms] == [[None], [7]]


def test_an_annotation_makes_a_list_one_value():
    config = composed("model=my.py:unsized", "model.size=[3,4]", "model.weights=[1,2]", TRIAL[1])
    assert read_back(config).arms[0].model.values == {"size": [3, 4], "weights": [[1, 2]]}


def test_each_estimator_may_assume_its_own_model():
    estimators = {
        "wrong": {"name": "mle", "assume": "exponential"},
        "held": {"assume": {"name": "gamma", "known": ["shape"]}},
        "right": "mle",
    }
    config = composed("model=gamma", "estimators.held.assume.shape=7", estimators=estimators)
    wrong, held, right = read_back(config).arms[0].estimators
    assert (wrong.assume.name, right.assume) == ("exponential", None)
    assert (held.assume.values["known"], held.assume.values["shape"]) == ([["shape"]], [7])
    assert "assume" not in wrong.values
    swept = read_back(composed("model=gamma", "estimator.assume=normal,mixture")).arms[0]
    assert [e.label for e in swept.estimators] == ["mle(assume=normal)", "em(assume=mixture)"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (TRIAL[:1], "no default estimator"),
        (("model=my.py:unsized", TRIAL[1]), "model.size has no default"),
        (("model=my.py:unsized", "model.size=1", "n=5", TRIAL[1]), "no argument `n`"),
        (("model=my.py:risk", TRIAL[1]), "needs an argument `rng`"),
        ((*TRIAL, "estimator.level=0.9"), "Unknown key 'estimator.level'"),
        ((*TRIAL, "assume=my.py:trial"), "model with a density"),
        ((*TRIAL, "failures=comon"), "Did you mean 'common'"),
        ((*TRIAL, "estimator.asume=gamma"), "Did you mean 'estimator.assume'"),
        (("model=poisson", "intervals=profile"), "Did you mean 'estimator.inference'"),
        ((*TRIAL, "model.cuts" + ".a" * 4000 + "=1"), "nested more than"),
        ((*TRIAL, "timeout=0"), "timeout is 0"),
        ((*TRIAL, "estimands.a=1,2"), "estimands.a is .1, 2"),
        ((*TRIAL, "measures=[bias]"), "measures"),
        ((*TRIAL, "null_value=1", "null_value.a=2"), "Give each estimand its own"),
    ],
)
def test_mistakes_are_named(overrides, message):
    with pytest.raises(InputError, match=message):
        composed(*overrides)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ((*TRIAL, "null_when.model.efect=0"), "Did you mean 'model.effect'"),
        ((*TRIAL, "null_when.effect=0"), "Did you mean 'model.effect'"),
        (("model=regression", "model.beta.x=0,1", "null_when.model.beta.xx=0"), "'model.beta.x'"),
        (("model=normal", "null_when.n=glob(*)"), "null_when is"),
        (("model=normal", "estimator.inference=[{a:1}]"), "estimator.inference"),
        (("model=normal", "remedies=profil"), "Did you mean 'profile'"),
        (("experiment=" + "x" * 400,), "Unknown experiment"),
    ],
)
def test_mistakes_are_named_before_any_work(overrides, message):
    with pytest.raises(InputError, match=message):
        simstudy.run(*overrides)


def test_null_when_finds_a_coefficient_that_is_not_swept():
    def guess(y):
        return simstudy.Result(p_value=0.5)

    keys = {"estimator": guess, "n": 5, "replicates": 30, "report": False}
    study = simstudy.run("model=regression", "model.beta.x=0", "null_when.model.beta.x=0", **keys)
    assert "size" in set(study.checks.check)


def test_an_argument_called_name_does_not_rename_the_stored_model():
    read_back(composed("model=my.py:named", TRIAL[1]))


def test_a_label_with_a_dot_can_be_changed_and_dropped():
    keys = {"model": "normal", "n": 5, "replicates": 5, "report": False, "out": "a"}
    simstudy.run(estimators={"v1.2": "mle", "b": "newton"}, **keys)
    changed = composed("experiment=a", "estimators.v1.2.starts=3").arms[0].estimators
    assert [(e.label, e.values["starts"]) for e in changed] == [("v1.2", [3]), ("b", [None])]
    assert set(simstudy.resume("a", "~estimators.v1.2").summary.estimator) == {"b"}


def test_a_setting_whose_default_is_an_array_stays_one():
    def draw(rng, n, w=np.array([1.0, 2.0])):  # noqa: B008
        return np.full(n, (2 * w)[0])

    def estimate(y, k=np.zeros(2)):  # noqa: B008
        return y[0] + (2 * k)[0]

    keys = {"n": 2, "replicates": 3, "report": False, "estimands": {"a": lambda w: (2 * w)[0]}}
    fits = simstudy.run("estimator.k=[5,0]", model=draw, estimator=estimate, **keys).replicates
    assert (set(fits.target), set(fits.estimate)) == ({2}, {12})


def test_clusters_whose_codes_are_one_number_are_not_merged():
    Path("a.csv").write_text("class,y\n" + "".join(f"1.{k % 12 + 1},{k**2}\n" for k in range(24)))
    with pytest.raises(InputError, match=r"row 11 .* is 1.10, but 1.1 elsewhere"):
        simstudy.fit("a.csv", formula="y ~ 1", estimator="ols", cluster="class")
