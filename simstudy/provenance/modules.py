"""A hash of modules that are imported only while fits run, and so are known by their source."""

import ast
from collections.abc import Iterable, Set

from simstudy.provenance.fingerprint import DYNAMIC, words_in
from simstudy.provenance.places import digest

_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_ANY_NAME = DYNAMIC | {"getattr", "vars", "__dict__", "dir", "getmembers", "attrgetter"}


def modules_digest(sources: Iterable[bytes], names: Set[str] = _ANY_NAME) -> str:
    """Without comments, docstrings and the functions that neither `names` nor the rest mention."""
    try:
        trees = [_undocumented(ast.parse(source)) for source in sources]
    except (SyntaxError, ValueError):
        return "not Python"
    statements = [statement for tree in trees for statement in tree.body]
    mentioned = set(names)
    unused = {id(statement): statement for statement in statements}
    while found := [each for each in unused.values() if _counts(each, mentioned)]:
        for statement in found:
            mentioned.update(words_in(ast.unparse(unused.pop(id(statement)))))
    kept = ([ast.unparse(each) for each in tree.body if id(each) not in unused] for tree in trees)
    return digest(ascii(sorted(kept)).encode())[:32]


def _counts(statement: ast.stmt, mentioned: set[str]) -> bool:
    if not isinstance(statement, ast.FunctionDef) or statement.decorator_list:
        return True
    return (
        statement.name in mentioned
        or statement.name.startswith("__")
        or bool(_ANY_NAME & mentioned)
    )


def _undocumented(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return tree
