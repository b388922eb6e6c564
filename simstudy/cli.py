"""The command line: picks a command, and turns errors into messages and exit codes."""

import atexit
import gc
import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from simstudy.errors import InputError, StudyError, unknown_name

COMMANDS = ("list", "check", "report", "table", "resume", "replay", "verify", "fit", "analyse")
_WITH_OWN_HELP = ("fit", "analyse")

HELP = """\
Simulation studies of statistical methods, set beside what theory predicts.

Check a theorem: is your estimator N(θ, I⁻¹/n) at your n?
  simstudy model=mixture n=100,1000
  simstudy model=mixture model.mu1=1,2,3       sweep any key of a model or an estimator
  simstudy model=gamma assume=exponential      draw from one model, fit another
  simstudy model=my_models.py:Weibull          your own class
  simstudy experiment=ferguson                 a theorem, or your own study.yaml

Compare methods:
  simstudy model=gamma n=15 estimator=mle,firth
  simstudy model=regression model.beta.x=0,0.5 estimator=ols 'estimator.inference=[wald,hc3]'
  simstudy model=my.py:draw n=50 estimator=my.py:f,my.R:g      your own functions

Trust a fit:
  simstudy fit data.csv 'formula=y ~ arm + age' replicates=10000       see fit --help

Other commands:
  list                               models, estimators and experiments
  check model=…                      do sampler, density and formulas agree?
  report DIR [failures=RULE]         tables and report again, with no simulation
  table DIR rows=… columns=…         a table of chosen measures=…, as LaTeX, Markdown and CSV
  resume DIR [key=…] [--retry]       compute what is missing or out of date
  replay DIR n=… replicate=…         one replicate's data, iterates and likelihood
  verify DIR [--all]                 recompute, and compare with what is stored
  analyse FILE estimate=… truth=…    measure results made by another program

Keys, with their defaults:
{keys}

model.KEY, assume.KEY and estimator.KEY set their values; model.known lists those not estimated.
Values follow Hydra: 1,2,3 and range(1,4) and glob(*) sweep; [1,2] is a vector; ~key removes.

Options:
  --cfg job          print the study with all its keys and defaults, and stop
  --dry-run          print the cells and an estimate of the time, and stop
  --config-dir DIR   also look in DIR/model, DIR/estimator and DIR/experiment
  --trust-code       let a study file or folder run the Python and R files that it names
  --version, --help

Exit codes: 0 done, 1 failed or unmet, 2 bad input, 130 interrupted.
"""


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # other encodings lack the minus sign
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    if arguments is None:  # full collections of the libraries' objects would take 0.6 s in all
        gc.set_threshold(*gc.get_threshold()[:2], 100)
        atexit.register(gc.freeze)
    # A scheduler's SIGTERM saves finished work just as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        code = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
        return code
    except InputError as error:
        return _fail(error, str(error), 2)
    except StudyError as error:
        return _fail(error, str(error), 1)
    except KeyboardInterrupt as error:
        return _fail(error, "Interrupted.", 130)
    except BrokenPipeError:  # as in `simstudy list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)


def _dispatch(arguments: list[str]) -> int:
    trust_code = "--trust-code" in arguments
    arguments = [argument for argument in arguments if argument != "--trust-code"]
    command = "run"
    if arguments and arguments[0].isalpha() and not "".join(arguments[1:2]).startswith("="):
        command = arguments.pop(0).lower().replace("analyze", "analyse")
    if command == "help" or ({"-h", "--help"} & set(arguments) and command not in _WITH_OWN_HELP):
        print(HELP.replace("{keys}", _key_lines()), end="")
        return 0
    if "--version" in arguments:
        from importlib.metadata import version

        print(f"simstudy {version('simstudy')}")
        return 0
    if command not in (*COMMANDS, "run"):
        advice = f"To run a study, write key=value, as in model={command}."
        raise InputError(f"{unknown_name('command', command, COMMANDS)} {advice}")
    return int(import_module(f"simstudy.commands.{command}").main(arguments, trust_code))


def _key_lines() -> str:
    from simstudy.spec.keys import described

    return "\n".join(
        f"  {key:12}{meaning}" + ("" if default == "none" else f" ({default})")
        for key, default, meaning in described()
    )


def _fail(error: BaseException, message: str, code: int) -> int:
    # A message may quote a user's file, which must not steer the terminal.
    text = "\n".join([message, *getattr(error, "__notes__", ())])
    print(re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", " ", text), file=sys.stderr)
    return code
