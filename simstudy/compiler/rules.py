"""Exact derivatives of graphs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import nan, pi, prod, sqrt

from simstudy.compiler.graph import (
    COMPARISONS,
    LOGIC,
    ONE,
    ZERO,
    Node,
    Operand,
    Untraceable,
    as_node,
    equal,
    make,
    ordered,
    parameter,
    substituted,
    total,
    where,
)

STEPS = (*COMPARISONS, *LOGIC, "floor", "rint", "trunc", "sign")  # level between their jumps


def _lowered_power(f: Node, x: Node, y: Node) -> Sequence[Node]:
    by = f.detail or 0
    return (y - by) * make("lowered_power", x, y, detail=by + 1), f * make("log", x)


def _gamma_density(a: Node, x: Node) -> Node:
    return make("exp", make("xlogy", a - 1, x) - x - make("gammaln", a))


def beta_density(a: Node, b: Node, x: Node) -> Node:
    return make("exp", make("xlogy", a - 1, x) + make("xlog1py", b - 1, -x) - make("betaln", a, b))


def _student_density(df: Node, t: Node) -> Node:
    log_kernel = -0.5 * (df + 1) * make("log1p", t * t / df)
    return make("exp", log_kernel - make("betaln", 0.5 * df, 0.5)) / make("sqrt", df)


# Of distribution functions, whose last argument is the point and whose others are shapes.
DENSITIES: dict[str, Callable[..., Node]] = {
    "gammainc": _gamma_density,
    "gammaincc": lambda a, x: -_gamma_density(a, x),
    "betainc": beta_density,
    "stdtr": _student_density,
}


QUANTILES = {
    "gammaincinv": "gammainc",
    "gammainccinv": "gammaincc",
    "betaincinv": "betainc",
    "stdtrit": "stdtr",
}


def _of_distribution(f: Node, *args: Node) -> Sequence[Node]:
    """A node `by_shapes` stands for a derivative. Its detail is the function and the orders."""
    name, orders = f.detail or (f.op, (0,) * (len(args) - 1))
    higher = (tuple(k + (i == j) for i, k in enumerate(orders)) for j in range(len(orders)))
    density, variables = derivative_of(DENSITIES[name], (*orders, 0))
    return [
        *(make("by_shapes", *args, detail=(name, own)) for own in higher),
        *substituted([density], dict(zip(variables, args, strict=True))),
    ]


def _of_quantile(name: str, f: Node, *args: Node) -> Sequence[Node]:
    """`f` inverts the distribution function `name`."""
    *by_shapes, density = _of_distribution(make(name, *args[:-1], f), *args[:-1], f)
    return [*(-slope / density for slope in by_shapes), 1 / density]


def derivative_of(function: Callable[..., Node], orders: Sequence[int]) -> tuple[Node, list[Node]]:
    """So often by each argument, and the nodes that stand for the arguments."""
    variables = [parameter(j) for j in range(len(orders))]
    node = function(*variables)
    for variable, order in zip(variables, orders, strict=True):
        for _ in range(order):
            node = Differentiator(variable, variables)(node)
    return node, variables


def _bessel(f: Node, order: Node, x: Node, sign: int, own: Operand) -> Sequence[Node | None]:
    """`own` is the slope of the logarithm of the factor that scales it."""
    return None, sign * make(f.op, order + 1, x) + (order / x + own) * f


def _hypergeometric(f: Node, *args: Node) -> Sequence[Node | None]:
    """A series that has ended has no slope, though the next one may have no value."""
    *upper, lower, x = args
    factor = prod(upper, start=ONE) / lower
    raised = make(f.op, *(shape + 1 for shape in args[:-1]), x)
    return *[None] * (len(args) - 1), where(equal(factor, 0), 0, factor * raised)


def _psi(x: Node) -> Node:
    return make("polygamma", x, detail=0)


# From a node and its arguments, its slope by each argument; None where there is no formula.
# A slope is written with the node itself, or with functions that keep their tails, where it can be.
SLOPES: dict[str, Callable[..., Sequence[Operand | None]]] = {
    "add": lambda f, a, b: (1, 1),
    "subtract": lambda f, a, b: (1, -1),
    "multiply": lambda f, a, b: (b, a),
    "fma": lambda f, a, b, c: (b, a, 1),
    "negative": lambda f, x: (-1,),
    "nonnegative": lambda f, x: (1,),
    "absolute": lambda f, x: (make("sign", x),),
    "sqrt": lambda f, x: (0.5 / f,),
    "cbrt": lambda f, x: (f / (3 * x),),
    "power": _lowered_power,
    "lowered_power": _lowered_power,
    "exp": lambda f, x: (f,),
    "expm1": lambda f, x: (make("exp", x),),
    "logaddexp": lambda f, a, b: (make("expit", a - b), make("expit", -(a - b))),
    "expit": lambda f, x: (f * make("expit", -x),),
    "xlogy": lambda f, x, y: (make("log", y), x / y),
    "xlog1py": lambda f, x, y: (make("log1p", y), x / (1 + y)),
    "gammaln": lambda f, x: (_psi(x),),
    "gamma": lambda f, x: (f * _psi(x),),
    "betaln": lambda f, a, b: (_psi(a) - _psi(a + b), _psi(b) - _psi(a + b)),
    "beta": lambda f, a, b: (f * (_psi(a) - _psi(a + b)), f * (_psi(b) - _psi(a + b))),
    "poch": lambda f, a, m: (f * (_psi(a + m) - _psi(a)), f * _psi(a + m)),
    "polygamma": lambda f, x: (make("polygamma", x, detail=f.detail + 1),),
    "ndtr": lambda f, x: (make("exp", -0.5 * (x * x)) * (1 / sqrt(2 * pi)),),
    "ndtri": lambda f, x: (make("exp", 0.5 * (f * f)) * sqrt(2 * pi),),
    "log_ndtr": lambda f, x: (make("log_ndtr_slope", x),),
    "log_ndtr_slope": lambda f, x: (-f * make("log_ndtr_gap", x),),
    "log_ndtr_gap": lambda f, x: (make("log_ndtr_gap_slope", x),),
    "log_ndtr_gap_slope": lambda f, x: (
        make("log_ndtr_slope", x) * (make("log_ndtr_gap", x) * make("log_ndtr_gap", x) - f),
    ),
    "erf": lambda f, x: (make("exp", -(x * x)) * (2 / sqrt(pi)),),
    "erfcx": lambda f, x: (-sqrt(2) * f * make("log_ndtr_gap", -sqrt(2) * x),),
    **dict.fromkeys((*DENSITIES, "by_shapes"), _of_distribution),
    **{name: partial(_of_quantile, own) for name, own in QUANTILES.items()},
    "owens_t": lambda f, h, a: (
        make("exp", -0.5 * (h * h)) * make("erf", h * a / sqrt(2)) * (-1 / sqrt(8 * pi)),
        make("exp", -0.5 * (h * h) * (1 + a * a)) / (2 * pi * (1 + a * a)),
    ),
    "erfinv": lambda f, x: (make("exp", f * f) * (sqrt(pi) / 2),),
    "wrightomega": lambda f, x: (f / (1 + f),),
    "exp1": lambda f, x: (-make("exp", -x) / x,),
    "expi": lambda f, x: (make("exp", x) / x,),
    "j0": lambda f, x: (-make("j1", x),),
    "j1": lambda f, x: (make("j0", x) - f / x,),
    "jv": lambda f, order, x: _bessel(f, order, x, -1, 0),
    "i0": lambda f, x: (make("i1", x),),
    "i1": lambda f, x: (make("i0", x) - f / x,),
    "log_i0": lambda f, x: (make("i1e", x) / make("i0e", x),),
    "i0e": lambda f, x: (make("i1e", x) - make("sign", x) * f,),
    "i1e": lambda f, x: (make("i0e", x) - f / x - make("sign", x) * f,),
    "k0": lambda f, x: (-make("k1", x),),
    "k1": lambda f, x: (-make("k0", x) - f / x,),
    "k0e": lambda f, x: (f - make("k1e", x),),
    "k1e": lambda f, x: (f - make("k0e", x) - f / x,),
    "iv": lambda f, order, x: _bessel(f, order, x, 1, 0),
    "ive": lambda f, order, x: _bessel(f, order, x, 1, -make("sign", x)),
    "kv": lambda f, order, x: _bessel(f, order, x, -1, 0),
    "kve": lambda f, order, x: _bessel(f, order, x, -1, 1),
    "hyp0f1": _hypergeometric,
    "hyp1f1": _hypergeometric,
    "hyp2f1": _hypergeometric,
    "hyperu": lambda f, a, b, x: (None, None, -a * make("hyperu", a + 1, b + 1, x)),
    "sin": lambda f, x: (make("cos", x),),
    "cos": lambda f, x: (-make("sin", x),),
    "tan": lambda f, x: (1 + f * f,),
    "sinh": lambda f, x: (make("cosh", x),),
    "cosh": lambda f, x: (make("sinh", x),),
    "tanh": lambda f, x: (4 * make("expit", 2 * x) * make("expit", -(2 * x)),),
    "arcsin": lambda f, x: (1 / make("sqrt", (1 - x) * (1 + x)),),
    "arccos": lambda f, x: (-1 / make("sqrt", (1 - x) * (1 + x)),),
    "arctan": lambda f, x: (1 / (1 + x * x),),
    "arctan2": lambda f, y, x: (x / (x * x + y * y), -y / (x * x + y * y)),
    "arcsinh": lambda f, x: (1 / make("hypot", x, 1),),
    "arccosh": lambda f, x: (1 / make("sqrt", (x - 1) * (x + 1)),),
    "arctanh": lambda f, x: (1 / ((1 - x) * (1 + x)),),
    "hypot": lambda f, a, b: (a / f, b / f),
}


class Differentiator:
    """Derivatives by one of several variables: nodes that count as independent of each other."""

    def __init__(self, by: Node, variables: Sequence[Node]) -> None:
        self._found = dict.fromkeys(variables, ZERO) | {by: ONE}

    def __call__(self, root: Node) -> Node:
        found = self._found
        for node in ordered([root], found, _varying_args):
            found[node] = _chained(node, found)
        return found[root]


def _varying_args(node: Node) -> Sequence[Node]:
    if node.op in STEPS or node.op == "held" or not node.parameters:
        return ()
    return node.args[1:] if node.op == "where" else node.args


def _chained(node: Node, found: Mapping[Node, Node]) -> Node:
    """The chain rule. A branch that is not taken adds nothing, not even a NaN."""
    changes = [found[arg] for arg in _varying_args(node)]
    if all(change is ZERO for change in changes):
        return ZERO
    a, b = node.args[0], node.args[-1]
    match node.op:
        case "where" if b is as_node(nan):  # what is not a number needs no slope
            return changes[0]
        case "where":
            return _either(a, *changes)
        case "maximum":
            return where(a < b, *changes[::-1])
        case "minimum":
            return where(b < a, *changes[::-1])
        case "series":
            return _of_series(node, *changes)
        case "multiply" if a is b:
            return a * (2 * changes[0])
        # As quotients, so that no higher derivative squares a tiny denominator.
        case "log":
            return _relative(a, found)
        case "power" if a.has_data and not (relative := _relative(a, found)).has_data:
            return product(node, product(b, relative) + product(make("log", a), changes[1]))
        case "xlogy" if b.has_data and not (relative := _relative(b, found)).has_data:
            return product(a, relative) + product(make("log", b), changes[0])
        case "log1p":
            return _over(changes[0], 1 + a)
        case "divide" | "quotient":
            return _over(changes[0] - product(node, changes[1]), b)
    slopes = SLOPES[node.op](node, *node.args) if node.op in SLOPES else [None] * len(changes)
    terms = []
    for slope, change in zip(slopes, changes, strict=True):
        if change is not ZERO:
            if slope is None:
                raise Untraceable(f"no formula is known for this derivative of `{node.op}`")
            terms.append(product(as_node(slope), change))
    return total(terms)


def _of_series(node: Node, change: Node) -> Node:
    """Terms that tie for a maximum share its slope."""
    (term,) = node.args
    if not change.span:
        return change * (term.span if node.detail == "add" else 1)
    if node.detail == "add":
        return make("series", change, detail="add")
    chosen, count = (where(equal(term, node), part, 0) for part in (change, 1))
    return _over(make("series", chosen, detail="add"), make("series", count, detail="add"))


def _either(condition: Node, chosen: Node, otherwise: Node) -> Node:
    """Guards in a row, as at both ends of a support, become one that all derivatives share."""
    if chosen is ZERO and otherwise.op == "where" and otherwise.args[1] is ZERO:
        return where(condition | otherwise.args[0], ZERO, otherwise.args[2])
    if otherwise is ZERO and chosen.op == "where" and chosen.args[2] is ZERO:
        return where(condition & chosen.args[0], chosen.args[1], ZERO)
    return where(condition, chosen, otherwise)


def _relative(node: Node, found: Mapping[Node, Node]) -> Node:
    """The derivative of the logarithm, from which a factor of the data drops out."""
    if found[node] is ZERO:
        return ZERO
    match node.op:
        case "multiply" | "divide":
            first, second = (_relative(arg, found) for arg in node.args)
            return first + second if node.op == "multiply" else first - second
        case "exp":
            return found[node.args[0]]
    return _over(found[node], node)


def product(a: Node, b: Node) -> Node:
    return ZERO if a is ZERO or b is ZERO else a * b


def _over(numerator: Node, denominator: Node) -> Node:
    return make("quotient", numerator, denominator)
