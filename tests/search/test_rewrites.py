"""Copies that differ in wording, spelling or script: rewrites, character noise and homoglyphs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import simindex
from tests.matching.helpers import assert_valid_offsets, compare_texts
from tests.search.helpers import BRIDGE_REWRITE, BRIDGE_STORY, STORIES, add_character_noise, query_relations
from tests.support.samples import DATA_DIRECTORY

# Each of these directories contains one pair of files.
IDENTICAL_PAIR_DIRECTORIES = sorted((DATA_DIRECTORY / "pairs" / "copies").iterdir())
DIFFERENT_PAIR_DIRECTORIES = sorted((DATA_DIRECTORY / "pairs" / "different").iterdir())


@pytest.mark.parametrize("pair_directory", IDENTICAL_PAIR_DIRECTORIES, ids=lambda path: path.name)
def test_orthographic_variants_are_identical(index, pair_directory):
    first_path, second_path = sorted(pair_directory.iterdir())
    index.add(first_path)

    assert simindex.compare(first_path, second_path).relation == "identical"
    assert [hit.relation for hit in next(index.query(second_path)).hits] == ["identical"]


@pytest.mark.parametrize("pair_directory", DIFFERENT_PAIR_DIRECTORIES, ids=lambda path: path.name)
def test_short_pages_with_common_boilerplate_are_different(index, pair_directory):
    first_path, second_path = sorted(pair_directory.iterdir())
    index.add(first_path)

    assert simindex.compare(first_path, second_path).relation == "different"
    assert next(index.query(second_path)).hits == ()


def test_homoglyphs_in_russian_text_are_normalized():
    story = STORIES["orchard"]["story"]
    cyrillic_to_latin = str.maketrans("аеорсухВ", "aeopcyxB")

    comparison = compare_texts(story.translate(cyrillic_to_latin), story)

    assert comparison.relation == "identical"
    assert comparison.cosine == pytest.approx(1)


def test_letter_spaced_copy_has_one_passage_spanning_text():
    (passage,) = compare_texts(" ".join(BRIDGE_STORY), BRIDGE_STORY, passages=True).passages
    assert "".join(passage.query.text.split()).rstrip(".") == "".join(BRIDGE_STORY.split()).rstrip(".")


@pytest.mark.parametrize(("story_name", "alphabet"), [("bridge", "celt015"), ("granary", "的一是在有")])
def test_character_noise_yields_near_duplicate(story_index, story_name, alphabet):
    for seed in range(5):
        noisy_text = add_character_noise(STORIES[story_name]["story"], seed, error_rate=0.12, alphabet=alphabet)
        assert query_relations(story_index, noisy_text) == [(story_name, "near-duplicate")]


@pytest.mark.parametrize("story_name", STORIES)
def test_rewrite_is_detected_but_independent_report_is_not(story_index, story_name):
    variants = STORIES[story_name]

    assert query_relations(story_index, variants["rewrite"]) == [(story_name, "rewrite")]
    assert compare_texts(variants["story"], variants["rewrite"]).relation == "rewrite"

    assert query_relations(story_index, variants["independent"]) == []
    assert compare_texts(variants["independent"], variants["story"]).relation == "different"


def test_rewrite_is_rejected_if_titles_name_different_subjects():
    lock_text = (
        "LOCK marks a shelf as busy, until UNLOCK frees it for other clerks. The shelf must belong to the current "
        "reading room. LOCK waits until every open loan on the shelf has ended, and then writes the clerk's badge "
        "to the ledger. Only the owner of the shelf or a head librarian may run LOCK. A warning is printed if the "
        "catalogue cannot be reached, and the ledger stays unchanged."
    )
    unlock_text = (
        "UNLOCK frees a shelf that LOCK has marked busy for other clerks. That shelf has to belong to your current "
        "room for reading. UNLOCK waits for every loan open on a shelf to be ended, then writes a clerk's badge "
        "into its ledger. A shelf's owner, or the head librarian, can run UNLOCK. A warning gets printed when no "
        "catalogue is reached, and its ledger then stays unchanged."
    )
    lock_page = {"title": "LOCK", "text": lock_text}
    unlock_page = {"title": "UNLOCK", "text": unlock_text}

    assert compare_texts(lock_text, unlock_text).relation == "rewrite"
    assert simindex.compare(lock_page, unlock_page).relation == "different"


def test_rewrite_passages_align_sentences():
    passages = compare_texts(BRIDGE_REWRITE, BRIDGE_STORY, passages=True).passages

    (passage,) = [passage for passage in passages if "Roughly 900" in passage.query.text]
    assert passage.page.text.startswith("About 900 people")
    assert ("Roughly", "About") in [(change.query.text, change.page.text) for change in passage.changes]


@given(
    seed=st.integers(0, 1000),
    error_rate=st.floats(0, 0.2),
    variant_name=st.sampled_from(["rewrite", "story"]),
    story_name=st.sampled_from(list(STORIES)),
)
def test_rewrite_passage_offsets_are_valid_under_character_noise(seed, error_rate, variant_name, story_name):
    noisy_text = add_character_noise(STORIES[story_name][variant_name], seed, error_rate, alphabet="ce -5.")
    query_text = " ".join(noisy_text.split())
    page_text = STORIES[story_name]["story"]

    comparison = compare_texts(query_text, page_text, passages=True)

    assert_valid_offsets(comparison.passages, query_text, page_text)


def test_query_returns_all_of_many_rewrites(index):
    words = BRIDGE_REWRITE.split()
    # Each rewrite is one word shorter than the previous one, so all texts are distinct.
    index.add([{"id": number, "text": " ".join(words[: len(words) - number])} for number in range(15)])

    assert [relation for _, relation in query_relations(index, BRIDGE_STORY)] == ["rewrite"] * 15


def test_relation_filter_finds_rewrite_of_stored_story(story_index):
    story_index.add({"id": "reworded", "text": BRIDGE_REWRITE})

    assert query_relations(story_index, BRIDGE_STORY, relations=["rewrite"]) == [("reworded", "rewrite")]
    assert [set(group.pages) for group in story_index.dupes(relations=["rewrite"])] == [{"bridge", "reworded"}]
