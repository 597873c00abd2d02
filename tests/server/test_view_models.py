"""Tests of the data that is prepared for the view templates."""

from simindex.server.view_models import GROWTH_BAR_COUNT, build_growth_bars


def test_growth_bars_are_cumulative_from_first_page():
    bars = build_growth_bars([("2020-01-01", 5), ("2024-03-30", 2)], "2024-03-31")

    assert len(bars) == GROWTH_BAR_COUNT
    assert bars[1].page_count == 5
    assert bars[-1] == ("2024-03-31", 7)


def test_growth_bars_are_empty_without_pages():
    assert build_growth_bars([], "2024-03-31") == []
