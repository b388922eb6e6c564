import pytest
from running.tools import plan, write

from simstudy.errors import InputError
from simstudy.yamlfile import to_yaml

STUDY = """
model: mixture
n: [100, 1000]
scenarios:
  overlapping: {model.mu1: 1}
  rare: {model.mu1: 4, model.weight: 0.05, n: [500]}
  counts: {model: poisson, model.rate: 7, estimator: mle}
estimators:
  textbook: {name: em, accelerate: false}
  fast: em
reference: fast
"""


def rows(study, *keys):
    return list(dict.fromkeys(tuple(cell.keys[key] for key in keys) for cell in study.cells))


@pytest.fixture
def study_file():
    write("s.yaml", STUDY)


@pytest.mark.usefixtures("study_file")
class TestScenarios:
    def test_each_has_its_own_values_sizes_and_estimators(self):
        study = plan("experiment=s.yaml")
        assert rows(study, "scenario", "n") == [
            ("overlapping", 100),
            ("overlapping", 1000),
            ("rare", 500),
            ("counts", 100),
            ("counts", 1000),
        ]
        assert list(study.cells[0].keys) == ["model", "estimator", "n", "scenario"]
        rare = [cell for cell in study.cells if cell.keys["scenario"] == "rare"]
        assert [cell.estimator.accelerate for cell in rare] == [False, True]
        assert (rare[0].scenario.values["mu1"], rare[0].scenario.values["weight"]) == (4, 0.05)
        assert study.cells[-1].keys["estimator"] == "mle"

    def test_the_command_line_wins(self):
        assert rows(plan("+experiment=s.yaml n=3"), "n") == [(3,)]

    def test_nested_keys_can_be_changed_and_removed(self):
        study = plan(
            "experiment=s.yaml ~scenarios.overlapping ~scenarios.counts "
            "scenarios.rare.model.mu1=9 estimators.fast.accelerate=false bands.bias=[-1,1]"
        )
        assert {(c.scenario.values["mu1"], c.estimator.accelerate) for c in study.cells} == {
            (9, False)
        }
        assert study.config.keys["bands"]["bias"] == [-1, 1]
        assert study.config.keys["bands"]["variance"] == [0.9, 1.1]

    def test_a_label_can_be_chosen(self):
        study = plan("experiment=s.yaml model=mixture estimator=textbook")
        assert {cell.estimator.accelerate for cell in study.cells} == {False}

    def test_a_model_keeps_the_scenarios_about_it(self):
        study = plan("experiment=s.yaml model=poisson ~reference")
        assert rows(study, "scenario") == [("counts",)]
        assert study.cells[0].scenario.truth == {"rate": 7}

    def test_another_model_runs_once(self):
        study = plan("experiment=s.yaml model=normal estimator=mle")
        assert rows(study, "scenario", "n") == [("normal", 100), ("normal", 1000)]

    def test_they_survive_being_written_out(self):
        study = plan("experiment=s.yaml")
        write("again.yaml", to_yaml(study.config.document()))
        assert plan("experiment=again.yaml").config.arms == study.config.arms


def test_an_experiments_values_dont_leak_into_another_model():
    write("s.yaml", "model: {name: poisson, rate: 9}\nn: 10")
    assert plan("experiment=s.yaml model=exponential").cells[0].scenario.truth == {"rate": 2}
    assert plan("experiment=s.yaml model=poisson").cells[0].scenario.truth == {"rate": 9}
    assert plan("experiment=s.yaml ~model.rate").cells[0].scenario.truth == {"rate": 3}


@pytest.mark.parametrize("header", ["", "# @package _global_\n"])
def test_hydras_own_form_is_read(header):
    write(
        "conf/experiment/mine.yaml",
        f"""{header}
defaults:
  - override /model: mixture
  - _self_
model: {{weight: 0.4}}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      n: 10,20
      model.mu1: range(1,3)
""",
    )
    study = plan("experiment=mine n=30", ["conf"])
    assert rows(study, "n", "model.mu1") == [(30, 1), (30, 2)]
    assert study.cells[0].scenario.values["weight"] == 0.4


@pytest.mark.parametrize(
    "text",
    [
        "# @package _global_\nmodel: {name: mixture, mu1: 7}",
        "model: {name: mixture, mu1: 7}",
        "name: mixture\nmu1: 7",
        "mu1: 7",
    ],
)
def test_a_users_model_file_wins_with_or_without_the_package_line(text):
    write("conf/model/mixture.yaml", text)
    cell = plan("model=mixture", ["conf"]).cells[0]
    assert (cell.scenario.values["mu1"], cell.keys["estimator"]) == (7, "em")


def test_a_users_files_can_build_on_others():
    write("conf/estimator/textbook.yaml", "defaults: [em]\naccelerate: false")
    write("conf/model/far.yaml", "defaults: [mixture]\nmodel: {mu1: 7}\nn: [9]")
    [cell] = plan("model=far estimator=textbook", ["conf"]).cells
    assert cell.keys == {"model": "mixture", "estimator": "textbook", "n": 9}
    assert (cell.scenario.values["mu1"], cell.estimator.accelerate) == (7, False)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfmodel: poisson\r\nn: [100, 1000]\r\n",
        "model: poisson\nn: [100, 1000]\n".encode("utf-16"),
        b"---\nModel: Poisson\n\n\nN: 100, 1000  # sizes\n",
        b"model: poisson\nn:\n  - 1e2\n  - 1_000\n",
        "model:\xa0poisson\nscenarios:\n\xa0\xa0a:\n\xa0 \xa0 n:\xa0[100,\xa01000]".encode(),
        b'{"model": "poisson", "n": [100, 1000.0]}',
    ],
)
def test_a_file_as_people_save_it(tmp_path, content):
    (tmp_path / "é 1.yaml").write_bytes(content)
    assert rows(plan("'experiment=é 1.yaml'"), "model", "n") == [
        ("poisson", 100),
        ("poisson", 1000),
    ]


def test_prose_passes_through():
    write("s.yaml", "model: poisson\nformula: '${\\hat\\theta}$'")
    keys = plan("experiment=s.yaml 'title=Größe, n ≥ 5'").config.keys
    assert (keys["formula"], keys["title"]) == ("${\\hat\\theta}$", "Größe, n ≥ 5")


LAUGHS = "a0: &a0 [1,1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 10)}]\n" for i in range(1, 12)
)
STAIRS = "a0: &a0 []\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 900))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model: [poisson\nn: 3", "not valid YAML"),
        ("model:\n\tname: poisson", "not tabs"),
        ("model: poisson\nn: 5\nn: 6", "line 3.*'n' is given twice"),
        ("```yaml\nmodel: poisson\n```", "Delete the lines"),
        ("model: poisson\ntitle: Counts: a study", "in quotes"),
        ("", "key: value"),
        ("- poisson", "key: value"),
        ("model: poisson\nn: [10,000]", "without separators"),
        ("model: poisson\nreplicates: 10.000", "without separators"),
        ("model: poisson\nn: 010", "whole number"),
        ("model: poisson\nmodel.rate: 2,5", "model.rate is '2,5'"),
        ("model: poisson\nseed: ${oc.env:HOME}", "interpolations"),
        ("model: poisson\nhydra: {job: {env_copy: [HOME]}}", "secrets"),
        ("model: {_target_: numpy.savetxt}", "Name a model|_target_"),
        ("model: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("model: poisson\nscheduler: tcp://127.0.0.1:1", "Give scheduler= yourself"),
        ("model: poisson\nscenarios: {a: {seed: 1}}", "A scenario can't set 'seed'"),
        ("model: poisson\nestimator: mle\nestimators: {a: mle}", "give one"),
        ("model: poisson\nreference: nwton\nestimator: [mle, newton]", "Did you mean 'newton'"),
        ("a: &a [*a]", "alias"),
        pytest.param(LAUGHS, "over 2 MB", id="aliases"),
        pytest.param(STAIRS, "nested", id="nested aliases"),
        pytest.param("n: " + "[" * 100_000, "nest", id="brackets"),
        pytest.param("#" * 3_000_000, "over 2 MB", id="large"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    write("s.yaml", text)
    with pytest.raises(InputError, match=cause):
        plan("experiment=s.yaml")


@pytest.mark.parametrize("label", ["off", "no", "Yes", "true", "1.10", "1e3", "007", "2024-01-01"])
def test_labels_stay_text(label):
    write(
        "s.yaml",
        f"""
model: poisson
n: 5
title: {label}
estimators: {{first: mle, {label}: newton}}
reference: {label}
scenarios: [{{label: {label}, estimator: [first, {label}]}}]
claims: [{{measure: bias, where: {{scenario: {label}, estimator: {label}}}, below: 1}}]
""",
    )
    study = plan("experiment=s.yaml")
    write("again.yaml", to_yaml(study.config.document()))
    for one in (study, plan("experiment=again.yaml")):
        assert rows(one, "scenario", "estimator") == [(label, "first"), (label, label)]
        assert one.config.keys["reference"] == one.config.keys["title"] == label


def test_quoted_numbers_and_worded_flags_mean_what_they_say():
    write(
        "s.yaml",
        """
model: {name: mixture, mu1: '4'}
estimator: {accelerate: off, starts: '3'}
level: '0.9'
replicates: "1e3"
report: no
n: ['10', 20]
""",
    )
    study = plan("experiment=s.yaml")
    cell = study.cells[0]
    assert (cell.level, cell.replicates, cell.n, cell.scenario.truth["mu1"]) == (0.9, 1000, 10, 4)
    assert (cell.estimator.accelerate, cell.estimator.starts) == (False, 3)
    assert study.config.keys["report"] is False


BASE = "model: {name: normal, mu: 5, sigma: 2}\nn: 7\nprecision: 0.01\nseed: 3"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("defaults: [_self_, override /model: poisson]\nmodel: {name: normal, mu: 1}", {"rate": 3}),
        ("defaults: [override /model: poisson, _self_]\nmodel: exponential", {"rate": 2}),
        ("defaults: [_self_, override /model: poisson]\nmodel: {rate: 9}", {"rate": 9}),
        ("defaults: [optional model: poisson, optional estimator: nothing]", {"rate": 3}),
        ("defaults: [base, optional local: default]\nmodel: {mu: 1}", {"mu": 1, "sigma": 2}),
        ("defaults: [_self_, base.yaml]\nmodel.mu: 1", {"mu": 5, "sigma": 2}),
        ("defaults: [base, override /model: poisson]\nreplicates: 9", {"rate": 3}),
    ],
)
def test_the_later_of_the_defaults_wins(text, expected):
    write("studies/base.yaml", BASE)
    write("studies/s.yaml", text)
    assert plan("experiment=studies/s.yaml").cells[0].scenario.truth == expected


@pytest.mark.parametrize("entry", ["wilks", "/experiment/wilks", "{/experiment: wilks}"])
def test_a_study_builds_on_an_experiment_as_overrides_do(entry):
    write("s.yaml", f"defaults: [{entry}]\nreplicates: 30\nseed: 5")
    typed = plan("experiment=wilks replicates=30 seed=5")
    assert plan("experiment=s.yaml").config.document() == typed.config.document()


def test_a_model_file_chooses_another_estimator_than_its_base():
    write("conf/model/far.yaml", "defaults: [mixture, override /estimator: newton]\nmu1: 7")
    assert rows(plan("model=far", ["conf"]), "model", "estimator") == [("mixture", "newton")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("defaults: [wilk]", "Did you mean 'wilks'"),
        ("defaults: [modle: normal]", "Did you mean 'model'"),
        ("defaults: [other]", "includes itself"),
        ("defaults: [override hydra/launcher: joblib]", "Hydra's own"),
    ],
)
def test_bad_defaults_are_refused(text, cause):
    write("other.yaml", "defaults: [s]")
    write("s.yaml", text)
    with pytest.raises(InputError, match=cause):
        plan("experiment=s.yaml")
