import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from running.tools import plan, write

from simstudy.errors import InputError
from simstudy.spec.keys import replicates_for
from simstudy.spec.locations import option_files
from simstudy.spec.options import Option, alternatives
from simstudy.yamlfile import to_yaml


def column(study, key):
    return [cell.keys[key] for cell in study.cells]


def identity(study):
    return [
        (cell.keys, cell.scenario.values, cell.assumed and cell.assumed.values, cell.estimator)
        for cell in study.cells
    ]


@pytest.mark.parametrize(
    "sizes",
    [
        "n=100,1000",
        "n=[100,1000]",
        "n=1e2,1e3",
        "n=100,1000,",
        "n=100,100,1000",
        "+n=100,1000",
        "N=100,1000",
        "'n=100, 1000'",
        "n=range(100,1001,900)",
        "n=5 n=100,1000",
    ],
)
def test_sizes_mean_what_they_look_like(sizes):
    assert column(plan(f"model=poisson {sizes}"), "n") == [100, 1000]


def test_a_model_brings_its_estimator_and_grid():
    assert [cell.keys for cell in plan("model=mixture").cells] == [
        {"model": "mixture", "estimator": "em", "n": 100},
        {"model": "mixture", "estimator": "em", "n": 1000},
    ]


def test_a_key_sweeps_only_the_models_that_have_it():
    study = plan("model=mixture,poisson model.mu1=1,2 n=10")
    assert column(study, "model.mu1") == [1, 2, None]
    assert column(study, "estimator") == ["em", "em", "mle"]
    assert [cell.scenario.truth.get("mu1") for cell in study.cells] == [1, 2, None]


def test_a_list_is_one_value_of_a_vector_key():
    assert len(plan("model=tobit model.beta=[1,2,3] n=50").cells) == 1
    swept = plan("model=tobit model.beta=[1,2],[3,4] n=50")
    assert column(swept, "model.beta") == ["[1,2]", "[3,4]"]
    one_element = plan("model=tobit model.beta.1=0,2 n=50")
    assert [cell.scenario.truth["beta"] for cell in one_element.cells] == [[0.5, 0], [0.5, 2]]


def test_a_mapping_is_replaced_whole_and_swept_by_key():
    study = plan("model=scipy model.distribution=gamma model.params={a:2} model.params.a=2,3 n=9")
    assert [cell.scenario.values["params"] for cell in study.cells] == [{"a": 2}, {"a": 3}]
    assert column(study, "model.params.a") == [2, 3]


def test_sweeping_a_setting_makes_labels():
    study = plan("model=mixture estimator=em,newton estimator.accelerate=true,false n=10")
    assert column(study, "estimator") == ["em(accelerate=true)", "em(accelerate=false)", "newton"]
    assert [cell.estimator.accelerate for cell in study.cells[:2]] == [True, False]


def test_glob_chooses_among_the_files():
    names = [name for name in option_files("model") if name.endswith("mixture")]
    assert column(plan("model=glob(*mixture) n=50"), "model") == names
    assert len(names) > 1


def test_a_senseless_pairing_is_skipped_and_listed():
    study = plan("model=uniform,mixture estimator=em n=10,20")
    assert set(column(study, "model")) == {"mixture"}
    [line] = study.skipped
    assert "model=uniform estimator=em" in line
    assert "These apply: mle" in line


def test_assume_fits_another_model_with_that_models_estimator():
    [cell] = plan("model=normal assume=mixture assume.weight=0.4 n=10").cells
    assert (cell.keys["estimator"], cell.assumed.values["weight"]) == ("em", 0.4)


def test_assume_without_a_name_follows_the_models_sweep():
    study = plan("model=normal model.sigma=1,2 assume.known=[sigma] n=10")
    assert [cell.assumed.space.known for cell in study.cells] == [{"sigma": 1}, {"sigma": 2}]


def test_precision_sets_the_replicates():
    assert plan("model=poisson precision=0.005").cells[0].replicates == 1900
    assert replicates_for(0.01, 0.9) == 900
    write("s.yaml", "model: poisson\nprecision: 0.005")
    assert plan("experiment=s.yaml replicates=7").cells[0].replicates == 7


def test_a_design_is_read_by_numbered_columns():
    pd.DataFrame({"x1": [3.0, 4, 7], "x0": [1.0, 1, 2]}).to_parquet("rows.parquet")
    with pytest.raises(InputError, match="design has 2 columns of x, and Tobit needs 1"):
        plan("model=tobit design=rows.parquet")
    [cell] = plan("model=tobit model.beta=[0,1,1] design=rows.parquet n=30").cells
    np.testing.assert_array_equal(cell.scenario.design.x, [[1, 3], [1, 4], [2, 7]])


@pytest.mark.parametrize(
    "line",
    [
        "model=mixture model.mu1=1,2 estimator.start=[0,1],[1,0],null",
        "model=mixture,poisson,tobit model.rate=1e-7,2",
        "model=latent_multinomial estimator=em,newton estimator.start=0.5,1",
        "model=gamma assume=exponential,normal model.known=[],[shape]",
        "model=normal model.sigma=1,2 assume.known=[sigma] precision=0.01",
        "model=scipy model.params.c=1,2 title=1e3",
    ],
)
def test_the_filled_in_config_gives_the_same_study(line):
    study = plan(line)
    write("again.yaml", to_yaml(study.config.document()))
    again = plan("experiment=again.yaml")
    assert identity(again) == identity(study)
    assert again.config.document() == study.config.document()


numbers = st.integers(-5, 5) | st.floats(0.1, 9)
vectors = st.lists(numbers, min_size=2, max_size=3)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.one_of(
        st.tuples(st.just("mu"), st.just(0), st.lists(numbers, min_size=1, unique=True)),
        st.tuples(st.just("p"), st.just([0]), st.lists(vectors, min_size=1, unique_by=tuple)),
        st.tuples(
            st.just("start"),
            st.none(),
            st.lists(st.integers() | st.none() | st.just([1, 2]), min_size=1, unique_by=repr),
        ),
    )
)
def test_any_sweep_survives_being_written_out(case):
    key, default, values = case
    written = Option("name", {key: values}, "", defaults={key: default}).document()[key]
    assert alternatives(key, written, default) == values


@pytest.mark.parametrize(
    ("sweep", "values"),
    [("0.1,0.4,0.1", [0.1, 0.2, 0.3]), ("-0.3,0.1,0.1", [-0.3, -0.2, -0.1, 0]), ("3,1,-1", [3, 2])],
)
def test_a_range_gives_the_decimals_that_were_meant(sweep, values):
    cells = plan(f"model=normal n=5 'model.mu=range({sweep})'").cells
    assert [cell.keys["model.mu"] for cell in cells] == values
