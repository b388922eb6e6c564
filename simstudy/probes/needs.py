"""What probes commonly ask of a model. Each says why it isn't so, or gives None."""

from simstudy.estimators.em import EM
from simstudy.generators.pilot import observation_width
from simstudy.generators.scenario import Scenario
from simstudy.records import Assumption
from simstudy.theory.regularity import broken_assumptions, likelihood_of
from simstudy.tools.fisher import why_no_information


def interior(scenario: Scenario) -> str | None:
    return broken_assumptions(scenario).get(Assumption.INTERIOR)


def fisher_information(scenario: Scenario) -> str | None:
    return interior(scenario) or why_no_information(scenario)


def independent_observations(scenario: Scenario) -> str | None:
    return scenario.model.no_law or None


def smooth(scenario: Scenario) -> str | None:
    regular = likelihood_of(scenario).regular
    return None if regular else "The likelihood has no derivatives to rely on."


def one_parameter(scenario: Scenario) -> str | None:
    names = scenario.space.names
    if len(names) == 1:
        return None
    others = ",".join(name for name in scenario.space.all_names if name != names[0])
    return f"It takes one estimated parameter, as with model.known=[{others}]."


def one_number_each(scenario: Scenario) -> str | None:
    return None if observation_width(scenario) == 1 else "An observation must be a single number."


def em_steps(scenario: Scenario) -> str | None:
    return EM().refusal(likelihood_of(scenario)) or smooth(scenario)
