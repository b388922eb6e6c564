"""What a study notices of its code and files, and which of them its folder keeps."""

import json
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from running.tools import assert_same, cli, fits, write

import simstudy

SMALL = "model=normal n=5 replicates=8 report=false jobs=1"
HEAD = "import functools, sys\nfrom pathlib import Path\nHERE = Path(__file__).parent\n"
OTHER = "\ndef other(y): return {'mu': y[0]}\n"
CACHED = "@functools.lru_cache\ndef k(): return float((HERE / 'k.txt').read_text())"

# The code that gives `shift`, and the file that holds its value.
WAYS = {
    "beside": ("shift = lambda: float((HERE / 'k.txt').read_text())", "src/k.txt", "{}"),
    "relative": ("shift = lambda: float(open('data/k.txt').read())", "data/k.txt", "{}"),
    "at import": ("K = float(open('data/k.txt').read())\nshift = lambda: K", "data/k.txt", "{}"),
    "cached": (f"{CACHED}\nshift = k", "src/k.txt", "{}"),
    "neighbour": ("import tuning\nshift = lambda: tuning.K", "src/tuning.py", "K = {}"),
    "inside": ("def shift():\n from tuning import K\n return K", "src/tuning.py", "K = {}"),
    "package": ("def shift():\n import kit.k\n return kit.k.K", "kit/k.py", "K = {}"),
    "other folder": (
        "sys.path.insert(0, str(HERE.parent / 'lib'))\nfrom tuning import shift",
        *("lib/tuning.py", "def shift(): return {}"),
    ),
    "outside": (
        "sys.path.insert(0, str(HERE.parents[1]))\ndef shift():\n import far\n return far.K",
        *("../far.py", "K = {}"),
    ),
}


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch, _in_empty_folder):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def methods(shift):
    write("src/est.py", f"{HEAD}{shift}\ndef f(y): return {{'mu': y[0] + shift()}}{OTHER}")
    return "estimator=src/est.py:f,src/est.py:other"


def shifts(folder):
    estimates = fits(folder).groupby("estimator").estimate.apply(list)
    return {
        round(f - other, 9) for f, other in zip(estimates["f"], estimates["other"], strict=True)
    }


def superseded(folder):
    parts = Path(folder).glob("superseded/*/replicates/*.parquet")
    return [label for part in parts for label in pd.read_parquet(part).estimator]


def contents(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_anywhere_recomputes_only_what_used_it(way, capsys):
    shift, file, form = WAYS[way]
    write(file, form.format(1))
    assert cli(f"{SMALL} {methods(shift)} out=a") == 0
    assert cli("resume a replicates=10 --trust-code") == 0
    assert not superseded("a")
    write(file, form.format(2))
    assert cli("verify a --trust-code") == (way == "outside")
    capsys.readouterr()
    assert cli("resume a replicates=12 --trust-code") == 0
    assert "f: 10 out of date" in capsys.readouterr().err
    assert shifts("a") == {2}
    assert superseded("a") == ["f"] * 10
    assert not {"tuning", "kit", "far"} & set(sys.modules)


@pytest.mark.parametrize("way", ["beside", "relative", "package", "other folder"])
def test_a_moved_folder_goes_on_from_its_copies(way, monkeypatch):
    shift, file, form = WAYS[way]
    write(file, form.format(1))
    assert cli(f"{SMALL} {methods(shift)} out=a") == 0
    write(file, form.format(2))
    Path("a").rename("../moved")
    monkeypatch.chdir("..")
    assert cli("resume moved replicates=10 --trust-code") == 0
    assert shifts("moved") == {1}
    assert not superseded("moved")
    assert cli("experiment=moved out=again --trust-code") == 0
    assert_same(fits("again"), fits("moved"))
    assert cli("resume moved estimator=project/src/est.py:other") == 0
    assert shifts("moved") == {2}
    assert superseded("moved") == ["f"] * 10


def test_a_cache_carries_its_file_to_every_cell():
    write("src/k.txt", "1")
    assert cli(f"{SMALL} n=5,6,7 {methods(WAYS['cached'][0])} out=a") == 0
    write("src/k.txt", "2")
    assert cli("resume a --trust-code") == 0
    assert shifts("a") == {2}


def test_a_file_that_compiled_code_reads_is_noticed():
    shift = "import pyarrow.parquet as pq\nshift = lambda: pq.read_table('k.parquet')[0][0].as_py()"
    pd.DataFrame({"k": [1]}).to_parquet("k.parquet")
    assert cli(f"{SMALL} {methods(shift)} out=a") == 0
    pd.DataFrame({"k": [2]}).to_parquet("k.parquet")
    assert cli("resume a --trust-code") == 0
    assert shifts("a") == {2}


def test_a_new_file_in_a_folder_that_is_listed_is_noticed():
    write("data/a.txt", "1")
    shift = "shift = lambda: sum(float(path.read_text()) for path in Path('data').glob('*.txt'))"
    assert cli(f"{SMALL} {methods(shift)} out=a") == 0
    write("data/b.txt", "2")
    assert cli("verify a --trust-code") == 0
    assert cli("resume a --trust-code") == 0
    assert shifts("a") == {3}
    assert superseded("a") == ["f"] * 8


def test_a_copy_stands_in_only_for_an_original_that_is_gone(capsys):
    write("src/k.txt", "1")
    estimators = methods(WAYS["beside"][0])
    assert cli(f"{SMALL} {estimators} out=a") == 0
    Path("src/k.txt").unlink()
    write("src/est.py", Path("src/est.py").read_text().replace("+ shift()", "+ 3 * shift()"))
    assert cli("resume a --trust-code") == 0
    assert "copy is used: src/k.txt" in capsys.readouterr().err
    assert shifts("a") == {3}
    shutil.rmtree("src")
    assert cli("resume a replicates=10 --trust-code") == 0
    assert shifts("a") == {3}
    assert superseded("a") == ["f"] * 8


def test_only_small_files_of_the_project_are_copied(tmp_path):
    files = {"../far.txt": "far away", ".env": "a password", "big.txt": "large " * 2**18}
    for name, text in (files | {"small.txt": "to keep"}).items():
        write(name, text)
    shift = f"shift = lambda: sum(len(open(name).read()) for name in {[*files, 'small.txt']})"
    assert cli(f"{SMALL} {methods(shift)} out=a") == 0
    assert b"to keep" in contents("a")
    assert not any(text.encode() in contents("a") for text in files.values())
    assert cli("verify a --trust-code") == 0
    write("../far.txt", "further away")
    assert cli("resume a --trust-code") == 0
    assert superseded("a") == ["f"] * 8


def test_a_file_read_by_its_full_path_is_followed_after_a_move(tmp_path, capsys):
    far = write(tmp_path / "far.txt", "1")
    assert cli(f"{SMALL} {methods(f'shift = lambda: float(open({str(far)!r}).read())')} out=a") == 0
    Path("a").rename("src/a")
    assert cli("resume src/a replicates=10 --trust-code") == 0
    assert not superseded("src/a")
    Path("src/a").rename("a")
    write(far, "2")
    assert cli("resume a replicates=12 --trust-code") == 0
    assert shifts("a") == {2}
    far.unlink()
    assert cli("resume a --trust-code") == 0
    assert cli("resume a replicates=14 --trust-code") == 2
    assert "far.txt, which is gone" in capsys.readouterr().err


def test_two_versions_of_a_file_are_never_mixed_within_a_run(monkeypatch, capsys):
    from simstudy.store.writer import FitWriter

    write("src/k.txt", "1")
    add = FitWriter.add
    with monkeypatch.context() as patch:
        patch.setattr(FitWriter, "add", lambda *given: (add(*given), write("src/k.txt", "22")))
        assert cli(f"{SMALL} replicates=200 {methods(WAYS['beside'][0])} out=a") == 1
    assert "k.txt changed while the study ran" in capsys.readouterr().err
    assert cli("resume a --trust-code") == 0
    assert shifts("a") == {22}


@pytest.mark.parametrize("out", ["a", "../../outside-home"])
def test_a_folder_holds_no_path_that_was_not_typed(out, tmp_path, monkeypatch):
    home = tmp_path / "project" / "alice"
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(write(home / "work" / "k.txt", "1").parent)
    write("../far.txt", "1")
    write(
        "est.py",
        f"{HEAD}import warnings\ndef f(y):\n"
        " warnings.warn(f'reading {HERE}/k.txt'); open('k.txt'); open(HERE.parent / 'far.txt')\n"
        " if y[0] > y[1]: open(HERE / 'absent.txt')\n return {'mu': y[0]}",
    )
    assert cli(f"{SMALL} estimator=est.py:f out={out}") == 0
    write("k.txt", "2")
    assert cli(f"resume {out} --trust-code") == 0
    assert superseded(out)
    assert fits(out).message.str.contains("'absent.txt'").any()
    for text in (contents(out), fits(out).to_csv().encode()):
        assert b"alice" not in text
        assert os.fsencode(tmp_path) not in text


@pytest.mark.skipif(sys.platform == "win32", reason="uses a POSIX shell")
def test_a_programs_script_counts_and_its_output_does_not():
    shift = (
        "import subprocess\n"
        "def shift():\n subprocess.run(['sh', 'k.sh']); return float(open('out.txt').read())"
    )
    write("k.sh", "echo 1 > out.txt")
    assert cli(f"{SMALL} {methods(shift)} out=a") == 0
    write("out.txt", "5")
    assert cli("resume a replicates=10 --trust-code") == 0
    assert not superseded("a")
    write("k.sh", "echo 2 > out.txt")
    assert cli("resume a --trust-code") == 0
    assert shifts("a") == {2}


def test_what_cannot_be_looked_into_follows_its_whole_file():
    shift = "VIEW = memoryview(bytes([{}]))\nshift = lambda: VIEW[0]"
    assert cli(f"{SMALL} {methods(shift.format(1))} out=a") == 0
    methods(f"# A comment\n{shift.format(1)}")
    assert cli("resume a replicates=10 --trust-code") == 0
    assert not superseded("a")
    methods(shift.format(2))
    assert cli("resume a --trust-code") == 0
    assert shifts("a") == {2}


def test_a_new_default_is_pointed_out(capsys):
    source = "def draw(rng, n, mu={}): return rng.normal(mu, 1, n)\ndef f(y): return dict(mu=y[0])"
    write("sim.py", source.format(1))
    assert cli(f"{SMALL} model=sim.py:draw estimator=sim.py:f out=a") == 0
    write("sim.py", source.format(2))
    assert cli("resume a --trust-code") == 0
    assert "draw.mu stays 1, as config.yaml has it" in capsys.readouterr().err


def test_a_closure_passed_from_python_is_noticed():
    def shifted(by):
        def f(y):
            return {"mu": y[0] + by}

        return f

    def other(y):
        return {"mu": y[0]}

    simstudy.run(*SMALL.split(), estimator=[shifted(1), other], out="a")
    simstudy.resume("a", objects=[shifted(1), other], replicates=10)
    assert not superseded("a")
    simstudy.resume("a", objects=[shifted(2), other], replicates=12)
    assert shifts("a") == {2}
    assert superseded("a") == ["f"] * 10


def test_an_upgrade_that_changes_every_fingerprint_recomputes_nothing(capsys):
    write("src/k.txt", "1")
    assert cli(f"{SMALL} {methods(WAYS['beside'][0])} out=a") == 0
    sources = json.loads(Path("a/sources.json").read_text())["sources"]
    for entry in sources.values():
        entry["environment"]["python"] = "3.0.0"
    write("a/sources.json", json.dumps({"sources": {k[::-1]: v for k, v in sources.items()}}))
    theory = Path("a/theory.json").read_text()
    for key in sources:
        theory = theory.replace(key, key[::-1])
    write("a/theory.json", theory)
    write("src/est.py", Path("src/est.py").read_text().replace("+ shift()", "+ 3 * shift()"))
    assert cli("resume a replicates=10 --trust-code") == 0
    assert "Checking that 4 stored fits" in capsys.readouterr().err
    assert shifts("a") == {3}
    assert superseded("a") == ["f"] * 8


@pytest.mark.parametrize(
    "shift",
    [
        "def shift(): return len(os.environ['STUDY_' + 'KEY'.upper()]) % 7",
        "def shift(): return len(dict(os.environ)['STUDY_KEY']) % 7",
        "@functools.cache\ndef shift(): return len(os.getenv('STUDY_KEY', '')) % 7",
    ],
)
def test_a_variable_that_a_fit_reads_counts_and_is_not_kept(shift, monkeypatch, capsys):
    copies = "import os\nenviron = lambda: {**os.environ}\n"
    named = methods(f"{copies}{shift}\ninner = shift\nshift = lambda: environ() and inner()")
    monkeypatch.setenv("STUDY_KEY", "password")
    monkeypatch.setenv("STUDY_UNREAD", "1")
    assert cli(f"{SMALL} n=5,6 {named} out=a".replace("n=5 ", "")) == 0
    monkeypatch.setenv("STUDY_UNREAD", "2")
    assert cli("resume a replicates=10 --trust-code") == 0
    assert not superseded("a")
    monkeypatch.setenv("STUDY_KEY", "passwords")
    assert cli("verify a --trust-code") == 1
    assert "$STUDY_KEY" in capsys.readouterr().out
    assert cli("resume a --trust-code") == 0
    assert set(superseded("a")) == {"f"}
    assert shifts("a") == {2}
    assert b"password" not in contents("a")
