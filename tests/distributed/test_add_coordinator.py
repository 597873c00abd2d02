"""Filtering of the outcomes that a restarted task sends again."""

import pytest

from simindex.distributed.add_coordinator import _OutcomeReplayFilter
from simindex.models.status import Outcome


def make_outcomes(*urls):
    return [Outcome(url, "added") for url in urls]


@pytest.mark.parametrize(
    ("is_ordered", "replayed_urls"), [(True, ["a", "b", "c"]), (False, ["c", "b", "a"])], ids=["ordered", "unordered"]
)
def test_replay_filter_yields_each_outcome_once(is_ordered, replayed_urls):
    replay_filter = _OutcomeReplayFilter(is_ordered=is_ordered)

    assert list(replay_filter.filter_new_outcomes(0, make_outcomes("a"))) == make_outcomes("a")
    assert list(replay_filter.filter_new_outcomes(1, make_outcomes("b"))) == make_outcomes("b")
    # The task restarts from offset 0.
    assert list(replay_filter.filter_new_outcomes(0, make_outcomes(*replayed_urls))) == make_outcomes("c")
