"""A formula's text to its parts. Formulaic expands the terms, and evaluates nothing."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import inf
from typing import Any, Self

from simstudy.errors import InputError, unknown_name
from simstudy.formulas.expressions import QUOTED, Expression, dotted, syntax_of

LONGEST, MOST_TERMS = 10_000, 20_000  # characters, and terms before like ones are merged
INTERCEPT = "Intercept"
CONTRASTS = {
    **{f"contr.{name}": name for name in ("treatment", "sum", "helmert", "diff", "poly", "SAS")},
    **{name.title(): name for name in ("treatment", "sum", "helmert", "diff", "poly")},
}
ONE_FACTOR = (
    "It has two grouping factors, and built-in models and estimators take one. For nested or "
    "crossed groups, give a function as estimator, such as one that calls statsmodels' MixedLM."
)
_GROUP = "(group)"  # stands in the text for a term that formulaic doesn't know


@dataclass(frozen=True)
class Factor:
    """What a term multiplies: a column, an expression, or C(…) of either."""

    name: str
    value: Expression
    is_categorical: bool = False  # by C(…); labels are so anyway
    levels: tuple[Any, ...] | None = None
    contrasts: str = "treatment"
    baseline: Any = None


@dataclass(frozen=True)
class Term:
    factors: tuple[Factor, ...]  # none for the intercept
    scale: float = 1.0

    @property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors) or INTERCEPT


@dataclass(frozen=True)
class Group:
    """(1 + time | clinic)"""

    formula: "Formula"
    column: str
    correlated: bool = True  # false for ||


@dataclass(frozen=True)
class Formula:
    text: str
    response: Factor | None
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...] = ()
    groups: tuple[Group, ...] = ()

    @cached_property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term.factors))

    @property
    def expressions(self) -> list[Expression]:
        """Those on the right."""
        inner = [each for group in self.groups for each in group.formula.expressions]
        groups = [Expression.of_column(group.column) for group in self.groups]
        return [*(factor.value for factor in self.factors), *self.offsets, *inner, *groups]

    @property
    def covariates(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.expressions for name in each.columns))

    @property
    def columns(self) -> list[str]:
        own = self.response.value.columns if self.response else []
        return list(dict.fromkeys([*own, *self.covariates]))

    def with_intercept(self) -> Self:
        """For a model that has one in another form, so that factors are coded as beside one."""
        return replace(self, terms=(Term(()), *(term for term in self.terms if term.factors)))


def parse(text: Any, key: str = "formula", columns: Iterable[str] | None = None) -> Formula:
    """`columns` are what a dot stands for."""
    if not isinstance(text, str) or not 0 < len(text.strip()) <= LONGEST:
        raise InputError(f"{key} must be text such as 'y ~ a + b', of up to {LONGEST:,} letters.")
    try:
        return _parsed(" ".join(text.split()), None if columns is None else tuple(columns))
    except InputError as error:
        raise InputError(f"{key} is '{text[:200]}'. {error}") from None
    except (RecursionError, MemoryError):
        raise InputError(f"{key} is nested too deeply.") from None


def term_key(name: str) -> tuple[str, ...]:
    """What a coefficient is matched by: neither spacing nor the order in a:b counts."""
    tidy = re.sub(r"\s+", "", name).replace("^", "**").replace('"', "'")
    return tuple(sorted(re.split(r":(?![^][()]*[])])", tidy)))


@lru_cache(maxsize=256)
def _parsed(text: str, columns: tuple[str, ...] | None) -> Formula:
    # In Python ^ is no power, and binds too loosely to be read as one afterwards.
    rest, groups = _without_groups(re.sub(rf"({QUOTED})|\^", lambda m: m[1] or "**", text))
    left, right = _sides(rest, columns)
    if len(left) > 1 or any(len(term.factors) != 1 for term in left):
        raise InputError("It must have one response before the ~. Put arithmetic in I(…).")
    terms, offsets = [], []
    for term in right:
        factors = [each for each in term.factors if each.eval_method.value != "literal"]
        alone = [each.expr for each in factors if re.match(r"offset\(|\(group\)$", each.expr)]
        if alone and len(term.factors) > 1:
            raise InputError("An offset(…) or a (… | group) can only be added, not multiplied.")
        if alone and alone[0] != _GROUP:
            offsets.append(_offset(alone[0]))
        elif not alone:
            scale = 1.0
            for literal in (each for each in term.factors if each not in factors):
                scale *= float(literal.expr)
            terms.append(Term(tuple(map(_factor, factors)), scale))
    response = _factor(left[0].factors[0]) if left else None
    formula = Formula(text, response, tuple(terms), tuple(offsets), tuple(groups))
    if response and response.value.is_column and response.value.text in formula.covariates:
        raise InputError(f"{response.name} is on both sides of the ~.")
    return formula


def _sides(text: str, columns: tuple[str, ...] | None) -> tuple[list[Any], list[Any]]:
    from formulaic import Formula as Theirs  # it loads pandas, which most studies don't need
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    context: Mapping[str, Any] = {"__formulaic_variables_available__": list(columns or ())}
    try:
        _size(DefaultFormulaParser().get_ast(text, context=dict(context)), columns)
        found: Any = Theirs(text, _context=dict(context))
        sides = [getattr(found, "lhs", ()), getattr(found, "rhs", found)]
        if any(isinstance(side, tuple) and side for side in sides) or "|" in _masked(text, True):
            raise InputError("A | belongs in brackets, as in (1 | clinic).")
        return list(sides[0]), list(sides[1])
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError, KeyError, AttributeError) as error:
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n")[0].rstrip(".")
        hint = " Put a name with spaces in `backticks`." if "Missing operator" in reason else ""
        raise InputError(f"It can't be read: {reason}.{hint}") from None


def _size(node: Any, columns: tuple[str, ...] | None) -> float:
    """An upper bound on the number of terms, as a*b*…*z would take hours to expand."""
    if not hasattr(node, "operator"):
        return 1
    symbol, sizes = node.operator.symbol, [_size(each, columns) for each in node.args]
    size = float(sum(sizes))
    if symbol == ".":
        if columns is None:
            raise InputError("The columns aren't known yet, so name them in place of the dot.")
        size = len(columns)
    elif symbol in ("*", ":"):
        size += sizes[0] * sizes[1]
    elif symbol == "**":
        power = str(getattr(node.args[1], "token", 1))
        size = inf if len(power) > 2 else sizes[0] ** (int(power) if power.isdecimal() else 1)
    if size > MOST_TERMS:
        raise InputError("It has too many terms.")
    return size


def _masked(text: str, brackets: bool = False) -> str:
    """With as many letters in place of what is quoted, or in brackets too."""
    text = re.sub(QUOTED, lambda match: "_" * len(match[0]), text)
    while brackets and (inner := re.search(r"[({][^(){}]*[)}]", text)):
        text = text[: inner.start()] + "_" * len(inner[0]) + text[inner.end() :]
    return text


def _without_groups(text: str) -> tuple[str, list[Group]]:
    groups = []
    for start, end in reversed(list(_brackets(_masked(text)))):
        inner = text[start + 1 : end]
        if bar := re.search(r"\|\|?", _masked(inner, brackets=True)):
            effects, column = _parsed(f"~ {inner[: bar.start()]}", None), inner[bar.end() :].strip()
            if re.search(r"[\w`] ?[/:*+] ?[\w`]", _masked(column)):
                raise InputError(ONE_FACTOR)
            if effects.groups or effects.offsets or not re.fullmatch(r"[\w.]+|`[^`]+`", column):
                raise InputError(f"In ({inner}), one column must name the groups after the |.")
            groups.append(Group(effects, column.strip("`"), len(bar[0]) == 1))
            text = f"{text[:start]}`{_GROUP}`{text[end + 1 :]}"
    if len({group.column for group in groups}) > 1:
        raise InputError(ONE_FACTOR)
    return text, groups[::-1]


def _brackets(text: str) -> Iterator[tuple[int, int]]:
    """The outermost pairs that belong to no function."""
    opened: list[int] = []
    for place, letter in enumerate(text):
        if letter in "({":
            opened.append(place)
        elif letter in ")}" and opened:
            start = opened.pop()
            if not opened and letter == ")" and not re.search(r"\w$", text[:start]):
                yield start, place


def _offset(text: str) -> Expression:
    match syntax_of(text):
        case ast.Call(ast.Name("offset"), [inner], []):
            return Expression.checked(text, inner)
    raise InputError("offset takes one argument, as in offset(log(time)).")


def _factor(theirs: Any) -> Factor:
    name = theirs.expr
    if theirs.eval_method.value == "literal":
        raise InputError(f"The response must be a column, not {name}.")
    if theirs.eval_method.value == "lookup":
        return Factor(name, Expression.of_column(name))
    try:
        match tree := syntax_of(name):
            case ast.Call(ast.Name("C" | "factor"), [inner, *others], keywords):
                options = dict(zip(("contrasts",), others, strict=False))
                options |= {str(keyword.arg): keyword.value for keyword in keywords}
                if len(others) < 2:
                    return _categorical(
                        Factor(name, Expression.checked(name, inner), True), options
                    )
        return Factor(name, Expression.checked(name, tree))
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError):
        raise InputError(f"Can't read {name}.") from None


def _categorical(factor: Factor, options: dict[str, ast.expr]) -> Factor:
    if "levels" in options:
        factor = replace(factor, levels=tuple(ast.literal_eval(options.pop("levels"))))
    if contrasts := options.pop("contrasts", None):
        call = contrasts if isinstance(contrasts, ast.Call) else ast.Call(contrasts, [], [])
        if (name := dotted(call.func)) not in CONTRASTS:
            raise InputError(unknown_name("contrasts", name or ast.unparse(call.func), CONTRASTS))
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        if len(given) > (CONTRASTS[name] in ("treatment", "SAS")):
            raise InputError(f"In {factor.name}, only treatment contrasts take an argument.")
        baseline = ast.literal_eval(given[0]) if given else None
        factor = replace(factor, contrasts=CONTRASTS[name], baseline=baseline)
    if options:
        raise InputError(
            unknown_name("argument of C", next(iter(options)), ["contrasts", "levels"])
        )
    return factor
