"""The study that follows a fit: whether data like its own can be drawn, and from what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

import numpy as np

from simstudy.analysis.wording import short
from simstudy.arrays import Array, Named, response
from simstudy.design.fixed import design_file
from simstudy.errors import InputError, StudyError
from simstudy.generators.pilot import long_pilot
from simstudy.generators.scenario import Scenario
from simstudy.methods.kinds import takes_expectations
from simstudy.phrases import counted, listed
from simstudy.realdata.examination import Examination, columns_of
from simstudy.realdata.subject import Subject
from simstudy.records import Status

NO_ESTIMATE = "the fit gave no estimate of every parameter to simulate from"
CHANCE = 4  # binomial SEs by which the share censored in the data may differ from the model's


class Obstacle(StudyError):
    """The fit stands, but data like these can't be simulated. It says why, to end a sentence."""

    def __str__(self) -> str:
        return f"Nothing was simulated: {self.args[0]}."


@dataclass(frozen=True)
class Sequel:
    statement: str  # what it takes from the data, and what on trust
    n: int  # that is like the data's own
    design: bytes | None  # the file that holds the covariates
    values: Mapping[str, Any]  # what the subject's `study` takes


def sequel_of(subject: Subject, found: Examination) -> Sequel:
    if found.theta is None:
        raise Obstacle(NO_ESTIMATE)
    truth, design = subject.cell.scenario.at(found.theta).truth, design_of(found)
    if reason := _obstacle(subject, found, found.theta, truth):
        raise Obstacle(reason)
    columns = columns_of(Named(**{k: a[None] for k, a in vars(design or Named()).items()}), {})
    file = design_file(columns, {}) if design else None
    return Sequel(_premise(found, subject.source), found.cell.n, file, truth)


def _premise(found: Examination, source: str) -> str:
    """What the simulation takes from the data, and what it takes on trust."""
    model, design = found.cell.scenario.model, design_of(found)
    kept = ["n", "covariates"] if design else ["n"]
    sentences = [
        f"Data sets are drawn from the fit to {source}, at the data's own {listed(kept)}. "
        "This takes the model as right, and the estimates as its true values."
    ]
    if design:
        sentences.append("A larger n repeats the covariates.")
    if "event" in vars(found.data):
        sentences.append(
            "The censoring is the model's own, checked against the data's limit or, where that "
            "varies, only against their share of censored values."
        )
    if model.offers("without_nuisance"):
        sentences.append("The nuisance parameters are drawn by the model, not taken from the data.")
    if found.status is Status.BOUNDARY:
        sentences.append("The estimate is on an edge, and says little about true values inside.")
    return " ".join(sentences)


def design_of(found: Examination) -> Named | None:
    """The data's own covariates, as far as the model can hold them fixed."""
    model = found.cell.fitted.model
    arrays = {k: a[0] for k, a in vars(found.data).items() if k in model.design and a.size}
    return Named(**arrays) if arrays and model.offers("sample_given") else None


def fitted_scenario(found: Examination, theta: Array) -> Scenario:
    """What the fit says the data came from."""
    return replace(found.cell.fitted.at(theta), design=design_of(found))


def _obstacle(subject: Subject, found: Examination, theta: Array, truth: Mapping[str, Any]) -> str:
    arrays, design = vars(found.data), design_of(found)
    if "x" in arrays and arrays["x"].size and not (design and "x" in vars(design)):
        return (
            "the model would draw covariates of its own. To keep those of the data, give it "
            'design = ("x",) and a sample_given method'
        )
    if "event" in arrays and (problem := _other_censoring(found, theta, subject.untold)):
        return problem
    if untold := subject.untold:
        return f"the data don't tell {listed(untold)}, which drawing them needs. Give it yourself"
    try:
        subject.study(truth, [found.cell.n], isolate=False)  # this is the sandbox already
    except InputError as error:
        return f"the fitted values can't serve as true ones. {error}".rstrip(".")
    drawn = response(long_pilot(fitted_scenario(found, theta), 1 << 16))
    if (drawn == drawn.flat[0]).all():
        return "the estimate is on an edge, where every data set would be the same"
    return ""


def refuse_unknown_law(subject: Subject, found: Examination) -> None:
    """Corrections are expectations under the model's law, which must then be that of the data."""
    is_censored = "event" in vars(found.data)
    if not (is_censored and takes_expectations(found.cell.estimator)) or found.theta is None:
        return
    if problem := _other_censoring(found, found.theta, subject.untold):
        raise InputError(f"Corrections need the law of the censoring, but {problem}.")


def _other_censoring(found: Examination, theta: Array, untold: Sequence[str]) -> str:
    """One limit must be the data's own. Other censoring must at least be about as frequent."""
    censored = found.data.event[0] == 0
    y = response(found.data)[0]
    limits = np.unique(y[censored])
    if untold:
        if not len(limits):
            return (
                f"no value is censored, so the data don't tell {listed(untold)}. Give it yourself"
            )
        return (
            f"the censoring can't be simulated from the data. The model censors at one limit, but "
            f"here {counted(int(censored.sum()), 'value')} are censored at "
            f"{counted(len(limits), 'point')}, and the data don't say where those that were seen "
            "would have been"
        )
    drawn = long_pilot(fitted_scenario(found, theta), 1 << 16)
    drawn_y, drawn_censored = response(drawn)[0], drawn.event[0] == 0
    own = np.unique(drawn_y[drawn_censored])
    if len(own) == 1:
        sides = np.unique(np.sign(drawn_y[~drawn_censored] - own[0]))
        if set(limits) <= set(own) and set(np.sign(y[~censored] - own[0])) <= {0, *sides}:
            return ""
        return f"the model censors every value at {short(own[0])}, and the data are not like that"
    share, own_share = censored.mean(), drawn_censored.mean()
    if abs(share - own_share) * len(y) > CHANCE * sqrt(len(y) * own_share * (1 - own_share)) + 1:
        return (
            f"the model's censoring is not that of the data: it censors {own_share:.0%} of the "
            f"values, against {share:.0%}"
        )
    return ""
