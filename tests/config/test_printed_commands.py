"""Whatever is printed to be run, runs."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from running.tools import WAITING, cli, write

import simstudy
from simstudy.invocation import shell_command

SHELL = "python -m simstudy "
FLAKY = """
def flaky(y):
    if y[0] > 0.5:
        raise ValueError("no luck")
    return 1 / y.mean(), 1 / y.mean() / len(y) ** 0.5
"""
KEYS = {"n": 30, "replicates": 40, "out": "it's a study", "jobs": 1}


def commands_in(text):
    return re.findall(rf"((?:{SHELL}|simstudy\.(?:resume|replay)\().*)", text)


def carry_out(command, namespace):
    if command.startswith(SHELL):
        assert cli(command.removeprefix(SHELL)) == 0, command
    else:
        eval(command, namespace)


def made_with_files():
    write("my code.py", WAITING + FLAKY)
    estimators = {"a, b": "my code.py:flaky", "1.10": "my code.py:flaky"}
    return simstudy.run(model="my code.py:Waiting", estimators=estimators, **KEYS), {}


def made_with_objects():
    namespace = {"__name__": "notebook", "simstudy": simstudy, "np": np, "KEYS": KEYS}
    exec(
        f"""{FLAKY}
halved = lambda y: y.mean() / 2
estimators = {{"a, b": flaky, "1.10": np.median, "c": halved}}
study = simstudy.run(model="exponential", estimators=estimators, **KEYS)""",
        namespace,
    )
    return namespace["study"], namespace


@pytest.mark.parametrize("make", [made_with_files, made_with_objects])
def test_the_commands_of_the_terminal_and_the_page_run(make, monkeypatch):
    study, namespace = make()
    page = BeautifulSoup((study.path / "report.html").read_text(encoding="utf-8"), "html.parser")
    printed = commands_in(str(study))
    on_page = commands_in("\n".join(code.text for code in page.select(".note code, pre code")))
    assert any("replay" in command for command in printed)
    assert any("replay" in command for command in on_page)
    for command in [command for command in printed if "replay" in command][:1]:
        carry_out(command, namespace)
    monkeypatch.chdir(study.path)
    for command in [command for command in on_page if "replay" not in command]:
        carry_out(f"{command} report=false" if "experiment=" in command else command, namespace)


@pytest.mark.parametrize("make", [made_with_files, made_with_objects])
def test_the_advice_in_an_error_runs(make, monkeypatch, capsys):
    monkeypatch.setitem(KEYS, "report", False)
    study, namespace = make()
    next(Path(study.path, "replicates").glob("*.parquet")).write_bytes(b"damaged")
    for mistake in (lambda: simstudy.load(study.path), make):
        with pytest.raises((simstudy.InputError, simstudy.StudyError)) as raised:
            mistake()
        [command] = commands_in(str(raised.value))
        carry_out(command, namespace)
    assert cli(f'replay "{study.path}"') == 2
    [command] = commands_in(capsys.readouterr().err)
    carry_out(command, namespace)
    assert len(simstudy.load(study.path).replicates) >= 80


def test_a_function_without_a_name_gets_words_and_no_command():
    study = simstudy.run(model="exponential", estimator=lambda y: y.mean(), report=False, **KEYS)
    assert not commands_in(study.reopening.line("resume", ["replicates=50"]))


def test_windows_gets_double_quotes(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        line = shell_command(["resume", "C:\\My studies\\", r"out=C:\a", "n=1,2", 'x="a & b"'])
    assert line == SHELL + r'resume "C:\My studies\\" out=C:\a "n=1,2" "x=""a & b"""'
