"""YAML as people type it, within limits that a file from a stranger can't get around."""

import re
from pathlib import Path
from typing import Any

import yaml

from simstudy.errors import InputError
from simstudy.validation import DECIMAL, INTEGER

MAX_BYTES = 2**21
MAX_DEPTH = 30

_TAG = "tag:yaml.org,2002:"
_FLOAT = re.compile(rf"{DECIMAL.pattern}|[-+]?\.(inf|Inf|INF|nan|NaN|NAN)$")
_BOOLEAN = re.compile(r"(true|True|TRUE|false|False|FALSE)$")
_NO_BREAK = "\N{NO-BREAK SPACE}".encode()  # as in text that is copied from a web page
_PASTED_SPACES = re.compile(rb"(?:^|(?<=[:,-]))(?: |%s)+" % _NO_BREAK, re.MULTILINE)
_HINTS = {b"\t": " Indent with spaces, not tabs.", b"```": " Delete the lines of ``` around it."}
_LABELS = re.compile(
    r"(scenarios\.[^.]+\.)?(label|reference|title|statement|formula|out|design|estimator)"
    r"|hypotheses\..*|(claims|figures|probes)\..*"
    r"\.((where|unless)\.(scenario|estimator|probe|parameter)|claim|title|caption|labels\..*)",
    re.IGNORECASE,
)


class _Loader(yaml.CSafeLoader):
    """YAML 1.2's scalars: 1e3 is a number, and no, off, 1:30 and dates are text. So is 010.

    Keys and labels are text as they were typed, and keys are unique.
    """

    yaml_implicit_resolvers = {
        first: [pair for pair in pairs if pair[0].removeprefix(_TAG) in ("null", "merge")]
        for first, pairs in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        _keep_labels(node, "")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep) for key, value in node.value}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        on_one_line = not any(isinstance(item, dict) for item in data)
        return self.represent_sequence(f"{_TAG}seq", data, flow_style=on_one_line)


_Dumper.add_representer(list, _Dumper.represent_list)
_Loader.add_implicit_resolver(f"{_TAG}bool", _BOOLEAN, list("tTfF"))
for _class in (_Loader, _Dumper):
    _class.add_implicit_resolver(f"{_TAG}int", INTEGER, list("-+0123456789"))
    _class.add_implicit_resolver(f"{_TAG}float", _FLOAT, list("-+.0123456789"))
for _kind in ("binary", "omap", "pairs", "set", "timestamp"):
    _Loader.add_constructor(_TAG + _kind, _Loader.yaml_constructors[None])


def is_label(key: str) -> bool:
    """Whether a dotted key holds a name or words, so that 1.10 and true are text there."""
    return bool(_LABELS.fullmatch(key))


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file. Nothing in it is run or interpolated."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) <= MAX_BYTES:
            content = _PASTED_SPACES.sub(lambda run: run[0].replace(_NO_BREAK, b" "), content)
        _check_size(content)
        document = yaml.load(content, _Loader)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f", line {mark.line + 1}" if mark else ""
        text = b"".join(content.splitlines()[mark.line : mark.line + 1]) if mark else b""
        hint = next((hint for sign, hint in _HINTS.items() if sign in text), "")
        if not hint and text.count(b": ") > 1:
            hint = " Put text that holds a colon in quotes."
        raise InputError(f"{path}{line} is not valid YAML: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"Can't read {path}: {error}.") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold lines of `key: value`, such as `model: mixture`.")
    return document


def to_yaml(document: dict[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def _keep_labels(node: yaml.Node, key: str) -> yaml.Node:
    """The node, with text wherever a label stands. It also refuses a key that is given twice."""
    if isinstance(node, yaml.ScalarNode):
        # 10.000 may mean ten thousand: let it be refused.
        is_size = key.rpartition(".")[2].lower() in ("n", "replicates")
        is_text = is_label(key) or (is_size and re.fullmatch(r"\d+\.000", node.value))
        if is_text and node.tag.removeprefix(_TAG) in ("bool", "int", "float"):
            return yaml.ScalarNode(f"{_TAG}str", node.value)  # an alias may want the number
    elif isinstance(node, yaml.SequenceNode):
        node.value = [
            _keep_labels(item, f"{key}.{index}" if isinstance(item, yaml.MappingNode) else key)
            for index, item in enumerate(node.value)
        ]
    else:
        seen = set()
        for index, (name, value) in enumerate(node.value):
            if not isinstance(name, yaml.ScalarNode) or name.value in seen:
                problem = f"'{name.value}' is given twice" if name.id == "scalar" else "a bad key"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=name.start_mark)
            seen.add(name.value)
            step = name.value.replace(".", "_") if key == "scenarios" else name.value
            inner = key if step == "<<" else f"{key}.{step}".removeprefix(".")
            node.value[index] = name, _keep_labels(value, inner[:200])
    return node


def _check_size(content: bytes) -> None:
    """Measure the document with its aliases expanded, before anything is built from it."""
    too_large = f"it holds over {MAX_BYTES >> 20} MB of YAML, counting each alias in full"
    if len(content) > MAX_BYTES:
        raise ValueError(too_large)
    size = 0
    anchored: dict[str | None, tuple[int, int]] = {}  # size and height
    opened: list[tuple[str | None, int]] = []  # anchor, and the size before it
    deepest = [0]  # the greatest depth reached inside each open collection
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = len(event.value) + 1, 0
            size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise ValueError(f"the alias *{event.anchor} refers to nothing that ends before it")
            size += anchored[event.anchor][0]
            deepest[-1] = max(deepest[-1], len(opened) + anchored[event.anchor][1])
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            deepest.append(len(opened))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), depth = opened.pop(), deepest.pop()
            anchored[anchor] = size - before, depth - len(opened)
            deepest[-1] = max(deepest[-1], depth)
        if size > MAX_BYTES:
            raise ValueError(too_large)
        if deepest[-1] > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
