"""Formulas mean what they mean to formulaic, and run no code."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from regressions import cell, cells, fitted

from simstudy.arrays import Named
from simstudy.errors import InputError
from simstudy.formulas.levels import level_numbers
from simstudy.formulas.parsing import parse
from simstudy.formulas.prepared import coefficients_in, design_matrix
from simstudy.formulas.reading import MAIN, Reader

FACTORS = [
    *("a", "x", "t", "`my z`", "C(b)", "log(x)", "I(x ** 2 + 1)", "np.sqrt(`my z`)", "scale(x)"),
    *("C(a, Treatment('r'))", "C(b, contr.sum)", "poly(x, 2)", "bs(x, df=4)", "I(x > 0.5)"),
]


def frame(seed, n=60):
    rng = np.random.default_rng(seed)
    columns = {"y": rng.random(n), "a": rng.choice(list("qpr"), n), "b": rng.integers(1, 4, n)}
    return pd.DataFrame(
        columns | {"x": rng.random(n), "t": rng.random(n) < 0.5, "my z": rng.random(n)}
    )


FRAMES = [frame(1), frame(2)]
BATCH = {name: np.stack([np.array(each[name].tolist()) for each in FRAMES]) for name in FRAMES[0]}
TERMS = st.tuples(
    st.sampled_from([":", "*", "/"]),
    st.lists(st.sampled_from(FACTORS), min_size=1, max_size=2, unique=True),
).map(lambda drawn: drawn[0].join(drawn[1]))


@given(st.sampled_from(["", "0 + "]), st.lists(TERMS, min_size=1, max_size=3))
def test_a_batch_gets_the_matrices_of_formulaic(start, terms):
    text = f"y ~ {start}{' + '.join(terms)}"
    data = Reader({MAIN: parse(text)}).surveyed([BATCH], {}).prepared(BATCH)
    for row, each in enumerate(FRAMES):
        theirs = formulaic.model_matrix(text, each).rhs
        assert coefficients_in(data) == list(theirs.columns)
        assert pytest.approx(theirs.to_numpy(float)) == design_matrix(data)[row].T


def test_a_caret_is_a_power_and_offsets_add_up():
    reader = Reader({MAIN: parse("y ~ I(x^2 + 1) + offset(x) + offset(log(b))")})
    data = reader.prepared(BATCH)
    assert design_matrix(data)[:, 1] == pytest.approx(BATCH["x"] ** 2 + 1)
    assert data.offset == pytest.approx(BATCH["x"] + np.log(BATCH["b"]))


@pytest.mark.parametrize(
    "term",
    [
        "open('{mark}', 'w')",
        "I(__import__('pathlib').Path('{mark}').touch())",
        "np.save('{mark}', x)",
        "x.tofile('{mark}')",
        "{{[open('{mark}', 'w') for _ in (1,)]}}",
        "C(x, levels=open('{mark}', 'w'))",
        "C(x, Treatment(open('{mark}', 'w')))",
        "offset(eval(\"open('{mark}', 'w')\"))",
        "(open('{mark}', 'w') | x)",
    ],
)
def test_a_study_file_runs_no_code(term, tmp_path):
    formula = "y ~ x + " + term.format(mark=(tmp_path / "mark").as_posix())
    for keys in ({"formula": formula}, {"estimator": {"name": "mle", "formula": formula}}):
        with pytest.raises(InputError, match=r"formula is 'y ~ x"):
            cell(**keys)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.covariates.age=norm", "model.formula=y ~ agee"], "Did you mean 'age'"),
        (["estimator.formula=y ~ xx"], "Unknown column 'xx'. Did you mean 'x'"),
        (["model.beta.intercept=1"], "Did you mean 'Intercept'"),
        (["model.covariates.x={name:arms,levels:[a,b]}", "model.beta.x=1"], r"each of x\[T.b\]"),
        (["model.family=poison"], "Did you mean 'poisson'"),
        (["model.family=weibull", "model.shap=2"], "Did you mean 'model.shape'"),
        (["model.family=poisson", "model.sigma=2"], "Unknown key 'model.sigma'"),
        (["model.family=poisson", "model.link=probit"], "Choose from: log"),
        (["model.family=poisson", "model.censoring.at=3"], "needs a continuous family"),
        (["model.family=binomial"], "needs model.trials"),
        (["model.family=bernoulli", "model.mean=1.5"], "No intercept gives"),
        (["model.family=ordinal", "model.cut0=1", "model.cut1=0"], "cut1 must be above cut0"),
        (["model.censoring.share=0.7"], "censor less than 0.5 "),
        (["estimator.family=gamma"], "response y must be a number above 0"),
        (["model.formula=y ~ log(x)"], r"log\(x\) is not a finite number"),
        (["model.formula=y ~ sigma"], r"Write I\(sigma\)"),
        (["model.formula=y ~ " + "*".join("abcdefghijklmnopqrstuvw")], "too many terms"),
        (["model.covariates.x={name:gama,a:2}"], "Did you mean 'gamma'"),
        (["model.covariates.x={name:arms,shares:[0.5,0.6]}"], "adds up to 1.1"),
        (["hypotheses={h:[x,z]}"], "Unknown term in hypotheses.h 'z'"),
    ],
)
def test_bad_input_names_its_cause(overrides, message):
    with pytest.raises(InputError, match=message):
        cells("model=regression", *overrides)


def test_a_categorical_keeps_its_order_and_missing_rows_are_left_out():
    data = frame(3).assign(a=lambda d: pd.Categorical(d.a, list("rqp")))
    data.loc[[2, 5], "a"], data.loc[7, "x"] = None, np.nan
    theirs = formulaic.model_matrix("y ~ a + x", data)
    names = ["Intercept", "a[T.q]", "a[T.p]", "x"]
    assert len(theirs.rhs) == len(data) - 3
    solution = np.linalg.lstsq(theirs.rhs[names], theirs.lhs.y)[0]
    assert list(fitted(data, names, formula="y ~ a + x").estimate) == pytest.approx(solution)


def test_a_level_that_was_not_foreseen_leaves_the_baseline_alone():
    reader = Reader({MAIN: parse("y ~ a")}, levels={"a": ["q", "r"]})
    [stack] = reader.stacks(Named(**BATCH))
    assert coefficients_in(stack.data) == ["Intercept", "a[T.r]", "a[T.p]"]


def test_each_text_gets_the_number_of_its_level_and_any_other_none():
    rng, (factor,) = np.random.default_rng(3), parse("y ~ g").factors
    words = [
        "",
        "a",
        "ab",
        "b",
        "abc",
        "abd",
        "bbc",
        "é",
        "š",
        "😀b",
        "a long label",
        "a long labem",
    ]
    for count in [1, 2, 3, 5, 8, 12] * 10:
        levels, seen = (rng.choice(words, size, replace=False).tolist() for size in (count, 5))
        values = rng.choice(seen, (3, 400))[:, ::2]
        wanted = [levels.index(word) + 1 if word in levels else 0 for word in values.flat]
        assert level_numbers(factor, levels, {"g": values})[1].ravel().tolist() == wanted
