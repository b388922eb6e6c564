"""`simstudy key=value …`: run a study into a new folder."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from simstudy.commands.arguments import Parser, StrPath, full_path
from simstudy.design.prepare import prepare
from simstudy.invocation import python_command, shell_command
from simstudy.spec.compose import Request
from simstudy.spec.overrides import parse_overrides
from simstudy.validation import plain
from simstudy.yamlfile import to_yaml

if TYPE_CHECKING:
    from simstudy.design.planned import Plan
    from simstudy.study import Study


def run(
    *overrides: str, config_dir: StrPath | None = None, trust_code: bool = False, **keys: Any
) -> "Study":
    """Run a study, store it in a folder, and return it.

    The keys are those of a study file: `run(model="mixture", n=[100, 1000])`. A model or an
    estimator may be a name, a class, an instance or, to give it values, a mapping such as
    `{"name": Weibull, "shape": [1, 2]}`; an estimator may also be a plain function. Strings such
    as `"model.mu1=1,2"` are read as on the command line.
    """
    config_dirs = [full_path(config_dir)] if config_dir else []
    plan = prepare(Request(parse_overrides(overrides) | plain(keys), config_dirs, trust_code))
    from simstudy.commands.conduct import start

    return start(plan, python_command("run", overrides, keys))


def main(arguments: list[str], trust_code: bool) -> int:
    parser = Parser()
    parser.add_argument("--cfg", "-c", choices=["job"])
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--multirun", "-m", "--resolve", action="store_true")
    given = parser.parse_intermixed_args(arguments)
    plan = prepare(Request(parse_overrides(given.overrides), given.config_dir, trust_code))
    if given.cfg:
        print(to_yaml(plan.config.document()), end="")
        return 0
    if given.dry_run:
        _preview(plan)
        return 0
    from simstudy.commands.conduct import start

    study = start(plan, shell_command(arguments, trust_code))
    from simstudy.commands.conclude import conclude

    return conclude(study)


def _preview(plan: "Plan") -> None:
    from simstudy.commands.conduct import list_skipped
    from simstudy.design.apart import machines_of
    from simstudy.design.timing import core_seconds, derivative_routes
    from simstudy.engine.worker import name_of
    from simstudy.phrases import counted

    list_skipped(plan)
    print(*(job.name for job in plan.probes), *map(name_of, plan.cells), sep="\n")
    if plan.probes:
        print("The time that probes take is not estimated.")
    sys.stdout.flush()
    if not plan.cells:
        return
    cells, replicates = len(plan.cells), plan.config.keys["replicates"]
    machines = machines_of(plan.config)
    for line in derivative_routes(plan.cells, machines):
        print(line, flush=True)
    seconds, cores = core_seconds(plan.cells, machines), machines.cores
    if plan.config.keys["solve"]:
        fits = sum(cell.replicates for cell in plan.cells)
        print(
            f"The search begins with {fits:,} fits, in about {_duration(seconds / cores)}. "
            "How many follow depends on those."
        )
        return
    print(
        f"{counted(cells, 'cell')} of {replicates:,} replicates. Fitting takes about "
        f"{_duration(seconds / cores)} on {counted(cores, 'core')}, and the report some "
        "seconds more."
    )


def _duration(seconds: float) -> str:
    units: Sequence[tuple[str, int]] = (("days", 86400), ("hours", 3600), ("minutes", 60))
    for unit, length in units:
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 2 else f"{max(seconds, 0.1):.1f} s"
