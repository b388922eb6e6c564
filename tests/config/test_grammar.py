"""Overrides mean what they mean to Hydra, and formulas and terms need only the shell's quotes."""

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from running.tools import plan, write

from simstudy.errors import InputError
from simstudy.spec.compose import Request, compose
from simstudy.spec.keys import Sweep
from simstudy.spec.overrides import parse_overrides, parse_value
from simstudy.spec.problems import Problems
from simstudy.yamlfile import to_yaml

ATOMS = ["1", "-2", "+3", "010", "1_000", "1.", ".5", "1e3", "-1.5E-2", "inf", "-Inf", "null"]
ATOMS += ["TRUE", "false", "no", "a b", "a:b", "x/y.py:f", r"a\,b", r"C:\x", "'1, [2'", r"'it\'s'"]
ATOMS += ['"a:b"', "''", "int(3.5)", "str(1)", "1e", "1-2"]
elements = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(st.sampled_from("abc"), inner, max_size=2).map(
            lambda items: "{" + ",".join(f"{key}:{item}" for key, item in items.items()) + "}"
        )
    ),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(elements)
def test_what_hydra_reads_means_the_same_here(text):
    try:
        expected = OverridesParser.create().parse_override(f"key={text}").value()
    except HydraException:
        assume(False)
    assert repr(parse_value("key", text)) == repr(expected)
    for swept in (f"{text},{text}", f"choice({text}, {text})"):
        assert repr(parse_value("key", swept)) == repr([expected, expected])


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"[]{}(),:=\\'\" ~.1aé", "range(", "glob("])).map("".join))
def test_any_argument_is_read_or_refused_in_words(text):
    for argument in (text, f"model.a={text}", f"model.{text}=1"):
        try:
            found = parse_overrides([argument])
        except InputError as error:
            found = error.args
        assert len(found) == 1


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("formula", "y ~ a*b + log(c), too", "y ~ a*b + log(c), too"),
        ("model.formula", "y ~ x + (1 + t | g)", "y ~ x + (1 + t | g)"),
        ("estimator.formula", "y ~ bs(x, df=3) + Q('a)')", "y ~ bs(x, df=3) + Q('a)')"),
        ("model.formula", "y ~ a, y ~ a + größe", Sweep(["y ~ a", "y ~ a + größe"])),
        ("model.formulas.precision", "~ z", "~ z"),
        ("model.beta", "{race[T.white]:1, a:b: 2}", {"race[T.white]": 1, "a:b": 2}),
        ("model.beta.C(a, levels=b)[T.>=6]", "1", 1),
        ("hypotheses.group", "[group[T.b],group[T.c]]", ["group[T.b]", "group[T.c]"]),
        ("estimands.r", r"\\host\my é.py:risk", r"\\host\my é.py:risk"),
        ("model", "normal,it's here/my.py:f", Sweep(["normal", "it's here/my.py:f"])),
        ("estimator", "1.10,true", Sweep(["1.10", "true"])),
        ("n", "5,range(10,30,10)", Sweep([5, 10, 20])),
    ],
)
def test_formulas_terms_and_paths_need_no_quotes(key, text, value):
    [(found_key, found)] = parse_overrides([f"{key}={text}"]).items()
    assert (found_key, found, type(found)) == (key, value, type(value))


def test_nested_keys_of_a_model_are_set_swept_and_read_back():
    write("my.py", "def draw(rng, n, beta={}, covariates={}): ...")
    write(
        "s.yaml",
        """
model: {name: my.py:draw, beta: {trt: [0, 1]}, covariates: {x: norm, z: {df: 'choice(3, 5)'}}}
scenarios: {one: {}}
estimator: mle
""",
    )
    typed = ["model.beta.race[T.white]=1", "scenarios.one.model.beta.a:b=2"]
    typed += ["model.covariates.x.correlation=0,0.3", "model.covariates.trt.shares=[0.5,0.5]"]
    problems = Problems()
    config = compose(Request(parse_overrides(["experiment=s.yaml", *typed]), (), True), problems)
    values = config.arms[0].model.values
    assert values["beta"] == [{"trt": trt, "a:b": 2, "race[T.white]": 1} for trt in (0, 1)]
    assert values["covariates"] == [
        {"x": {"name": "norm", "correlation": r}, "z": {"df": df}, "trt": {"shares": [0.5, 0.5]}}
        for df in (3, 5)
        for r in (0, 0.3)
    ]
    write("again.yaml", to_yaml(config.document()))
    assert compose(Request({"experiment": "again.yaml"}, (), True), problems).arms == config.arms
    assert not problems


def test_a_removal_with_a_value_needs_that_value():
    write("s.yaml", "model: {name: poisson, rate: 9}\nn: 50\nestimator: newton")
    study = plan("experiment=s.yaml ~n=50 ~model.rate=9 ~estimator=newton")
    assert [cell.n for cell in study.cells] == [cell.n for cell in plan("model=poisson").cells]
    assert (study.cells[0].scenario.truth, study.cells[0].keys["estimator"]) == ({"rate": 3}, "mle")
    for line in ("~n=20", "~model.rate=3", "~estimator=em", "n=20,50 ~n=20", "~seed=1"):
        with pytest.raises(InputError, match="Can't remove"):
            plan(f"experiment=s.yaml {line}")
