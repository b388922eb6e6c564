"""Every figure of one data set's fit."""

from collections.abc import Mapping, Sequence

from simstudy.realdata.examination import Examination, as_in_a_worker
from simstudy.realdata.figures import climbs, observed, profiles, regression
from simstudy.report.figures.style import Plate, finish, house_style
from simstudy.report.picture import Picture

Columns = Mapping[str, Sequence[str]]


def plates(found: Examination, columns: Columns) -> list[Plate]:
    if found.cell.fitting and (found.maxima or found.solution or found.mixed):
        with as_in_a_worker(), house_style():
            own = regression.data(found), regression.coefficients(found), profiles.draw(found, {})
            return [plate for plate in own if plate]
    is_regression = found.cell.fitting or found.cell.regression
    if is_regression or not (
        found.cell.has_theory and vars(found.data)
    ):  # each figure shows a fitted law
        return []
    with as_in_a_worker(), house_style():
        drawn = observed.draw(found, columns), profiles.draw(found, columns), climbs.draw(found)
        return [plate for plate in drawn if plate]


def pictures(found: Examination, columns: Columns) -> list[Picture]:
    drawn = plates(found, columns)
    with house_style():
        return [finish(plate) for plate in drawn]
