"""Presentation of query results: their order for review, and the `query --html` report."""

from collections.abc import Sequence
from typing import NamedTuple

from simindex.models.matches import Answer
from simindex.reports.html import render_report


class NumberedAnswer(NamedTuple):
    """An answer and its position among the queries, counted from 1 like `Hit.query_number`."""

    number: int
    answer: Answer


def rank_answers(answers: Sequence[Answer]) -> list[NumberedAnswer]:
    """Order `answers` for review: those that could not be judged, and then by descending `copied`."""
    numbered_answers = [NumberedAnswer(number, answer) for number, answer in enumerate(answers, 1)]
    return sorted(numbered_answers, key=lambda item: (item.answer.code is None, -item.answer.copied))


def render_query_report(answers: Sequence[Answer], language: str, *, has_overview: bool = False) -> str:
    """Render the text of each query page, highlighted by source. `answers` must include texts and passages.

    With `has_overview`, the report opens with a table that has one row for each answer.
    """
    overview = rank_answers(answers) if has_overview else []
    return render_report("reports/query.html", language, answers=answers, overview=overview)
