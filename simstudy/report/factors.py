"""Which factors matter for each measure, in sentences."""

from collections.abc import Sequence

from simstudy.analysis.checks import Verdict
from simstudy.analysis.factors import METHOD, Factors, Term
from simstudy.analysis.grid import NAMING_KEYS, grouped
from simstudy.analysis.wording import sentence, short
from simstudy.phrases import key_text, listed
from simstudy.report.answers import Statement
from simstudy.report.tables import measure_title
from simstudy.validation import is_number

MOST_TERMS = 4
MOST_TOPICS = 3  # in the page


def statements(every: Sequence[Factors], most_topics: int) -> list[Statement]:
    topics = by_topic(every)
    said = [statement for own in list(topics.values())[:most_topics] for statement in own]
    if len(topics) > most_topics:
        text = f"These are the first {most_topics} of {len(topics):,} parameters."
        said.append(Statement(Verdict.NOT_APPLICABLE, text))
    return said


def by_topic(every: Sequence[Factors]) -> dict[str, list[Statement]]:
    topics = grouped(every, lambda factors: factors.topic)

    def statement(own: Factors) -> Statement:
        subject = measure_title(own.measure) + (f" for {own.topic}" if topics[1:] else "")
        return Statement(Verdict.NOT_APPLICABLE, f"{subject} {_answer(own)}.", _detail(own))

    return {topic[0].topic: list(map(statement, topic)) for topic in topics}


def term_name(term: Term) -> str:
    return " × ".join(name.removeprefix("model.") for name in term)


def _answer(factors: Factors) -> str:
    if not factors.varies:
        return "varies by no more than Monte Carlo error"
    if not factors.shares:
        return "varies, but with no factor or pair of them above all"
    first, *others = list(factors.shares.items())[:MOST_TERMS]
    terms = [f"{term_name(first[0])} ({first[1]:.0%} of its variation)"]
    return f"depends on {listed([*terms, *(f'{term_name(t)} ({s:.0%})' for t, s in others)])}"


def _detail(factors: Factors) -> str:
    words = []
    for name in [term[0] for term in factors.shares if not term[1:]][:1]:
        levels = factors.levels[name]
        means = {
            x: factors.values[levels.map(key_text) == x].mean()
            for x in dict.fromkeys(map(key_text, levels))
        }
        ends = sorted(means, key=float if all(map(is_number, levels)) else means.__getitem__)
        where = "for " if name in (METHOD, *NAMING_KEYS) else f"at {term_name((name,))} = "
        first, last = (f"{short(means[x], 3)} {where}{x}" for x in (ends[0], ends[-1]))
        words.append(f"on average it goes from {first} to {last}")
    if factors.shares and (
        idle := [(name,) for name in factors.levels if name not in factors.ranked]
    ):
        words.append(f"it depends little on {listed(map(term_name, idle))}")
    if factors.varies and factors.noise >= 0.1:
        words.append(f"Monte Carlo error makes {factors.noise:.0%} of the variation")
    return " ".join(map(sentence, words))
