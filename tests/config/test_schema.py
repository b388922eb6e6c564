"""The help and the docs say what the schema and the estimators' fields say."""

import re
from pathlib import Path

from running.tools import cli

from simstudy.estimators.catalogue import builtin_estimator
from simstudy.methods.bootstrap import Resampling
from simstudy.spec.keys import described
from simstudy.spec.locations import option_files

ROOT = Path(__file__).parents[2]


def test_each_key_is_in_the_help_and_the_docs(capsys):
    page = (ROOT / "docs" / "keys.md").read_text(encoding="utf-8")
    assert cli("--help") == 0
    printed = capsys.readouterr().out
    for key, default, meaning in described():
        assert f"| `{key}` | {default} | {meaning}" in page
        assert re.search(rf"{key} +{re.escape(meaning)}", printed)


def test_the_docs_list_the_settings_that_estimators_have():
    page = (ROOT / "docs" / "keys.md").read_text(encoding="utf-8")
    fields = {
        key
        for name in option_files("estimator")
        for key in builtin_estimator(name).setting_fields()
    }
    assert set(re.findall(r"^\| `estimator\.(\w+)` \|", page, re.M)) == fields | set(
        Resampling.setting_fields()
    )
