"""Tests of the cache of form submissions."""

from simindex.server import submissions


def test_submission_cache_evicts_oldest_entry(monkeypatch):
    monkeypatch.setattr(submissions, "MAX_CACHED_CHARACTER_COUNT", 100_000)
    cache = submissions.SubmissionCache()

    references = [cache.add_submission(["a", "b"], user_input="a" * 20_000).reference for _ in range(10)]

    assert cache.get_submission(references[-1]).pages == ["a", "b"]
    assert cache.get_submission(references[0]).problem.code == "forgotten"
