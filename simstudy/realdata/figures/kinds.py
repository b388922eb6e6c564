"""Every figure of one data set's fit."""

from simstudy.realdata.examination import Examination, as_in_a_worker
from simstudy.realdata.figures import climbs, observed, profiles, regression
from simstudy.report.figures.style import Plate, finish, house_style
from simstudy.report.picture import Picture


def plates(found: Examination) -> list[Plate]:
    if found.cell.fitting and (found.maxima or found.solution or found.mixed):
        kinds = [regression.data, regression.coefficients, profiles.draw]
    elif found.cell.fitting or found.cell.regression:
        kinds = []
    else:  # each figure shows a fitted law
        has_law = found.cell.has_theory and vars(found.data)
        kinds = [observed.draw, profiles.draw, climbs.draw] if has_law else []
    with as_in_a_worker(), house_style():
        return [plate for draw in kinds if (plate := draw(found))]


def pictures(found: Examination) -> list[Picture]:
    return [finish(plate) for plate in plates(found)]
