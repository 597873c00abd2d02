"""The relation `translation` between two texts, with its coverage and passages."""

import pytest

import simindex
from simindex.models.matches import FULL_COPY_RELATIONS
from simindex.text.document import Document
from simindex.translation.classifier import TranslationClassifier
from tests.support.samples import generate_chinese_text, generate_text
from tests.translation.samples import (
    CHINESE_SAME_EVENT_REPORT,
    CHINESE_SENTENCES,
    CHINESE_STORY,
    ENGLISH_OTHER_STORY,
    ENGLISH_PARAPHRASE,
    ENGLISH_SENTENCES,
    ENGLISH_STORY,
    GERMAN_STORY,
)


def compare_texts(query_text, candidate_text, **options):
    return simindex.compare({"text": query_text}, {"text": candidate_text}, translations=True, passages=True, **options)


@pytest.mark.parametrize(
    ("query_text", "candidate_text"),
    [
        (ENGLISH_STORY, CHINESE_STORY),
        (CHINESE_STORY, ENGLISH_STORY),
        (GERMAN_STORY, ENGLISH_STORY),
        (CHINESE_STORY, GERMAN_STORY),
    ],
    ids=["en-zh", "zh-en", "de-en", "zh-de"],
)
def test_compare_finds_whole_translation(query_text, candidate_text):
    comparison = compare_texts(query_text, candidate_text)

    assert comparison.relation == "translation"
    assert comparison.score == comparison.coverage.query > 0.8


def test_compare_ignores_translation_by_default():
    assert simindex.compare({"text": ENGLISH_STORY}, {"text": CHINESE_STORY}).relation == "different"


@pytest.mark.parametrize(
    "candidate_text",
    [CHINESE_SAME_EVENT_REPORT, ENGLISH_PARAPHRASE, CHINESE_SAME_EVENT_REPORT + CHINESE_SENTENCES[0], "…… ！？", "桥"],
    ids=["same-event", "same-language", "one-sentence", "punctuation", "one-character"],
)
def test_compare_rejects_other_text(candidate_text):
    assert compare_texts(ENGLISH_STORY, candidate_text).relation != "translation"


def test_compare_keeps_relation_of_verbatim_copy():
    assert compare_texts(ENGLISH_STORY, f"{CHINESE_STORY}\n{ENGLISH_STORY}").relation in FULL_COPY_RELATIONS


def test_passages_pair_sentences():
    passages = compare_texts(ENGLISH_STORY, CHINESE_STORY).passages

    assert [(passage.query.text, passage.page.text) for passage in passages] == list(
        zip(ENGLISH_SENTENCES, CHINESE_SENTENCES, strict=True)
    )


def test_passages_pair_merged_sentences():
    merged_sentence = CHINESE_SENTENCES[3].replace("。", "，") + CHINESE_SENTENCES[4]
    chinese_text = "".join([*CHINESE_SENTENCES[:3], merged_sentence, *CHINESE_SENTENCES[5:]])

    passages = compare_texts(ENGLISH_STORY, chinese_text).passages

    assert (passages[3].query.text, passages[3].page.text) == (" ".join(ENGLISH_SENTENCES[3:5]), merged_sentence)


def test_passages_have_source_offsets_after_irregular_characters():
    query_text = "The ofﬁce in Ｔｏｋｙｏ… is closed \U0001f600.\n\n" + "\n\n".join(ENGLISH_SENTENCES)

    assert compare_texts(query_text, CHINESE_STORY).passages[-1].query.text == ENGLISH_SENTENCES[-1]


def test_compare_finds_partial_translation():
    comparison = compare_texts(" ".join([ENGLISH_OTHER_STORY, *ENGLISH_SENTENCES[2:7]]), CHINESE_STORY)

    assert [passage.query.text for passage in comparison.passages] == ENGLISH_SENTENCES[2:7]


def test_compare_finds_translation_inside_long_texts():
    english_filler = [f"{generate_text(seed, 8).capitalize()}." for seed in range(400)]
    chinese_filler = [f"{generate_chinese_text(seed, 15)}。" for seed in range(400)]
    query_text = "\n".join([*english_filler[:57], ENGLISH_STORY, *english_filler[57:]])
    candidate_text = "\n".join([*chinese_filler[:300], CHINESE_STORY, *chinese_filler[300:]])

    passages = compare_texts(query_text, candidate_text).passages

    assert set(ENGLISH_SENTENCES[1:-1]) <= {passage.query.text for passage in passages}


def test_compare_leaves_out_ignored_text():
    assert compare_texts(ENGLISH_STORY, CHINESE_STORY, ignore_text={"text": CHINESE_STORY}).relation == "different"


def test_classifier_excludes_boilerplate(model):
    query = Document("", f"{ENGLISH_OTHER_STORY}\n{ENGLISH_STORY}")
    boilerplate = Document("", ENGLISH_STORY).tokens.shingle_hashes.copy()
    boilerplate.sort()

    assert TranslationClassifier(model, query, boilerplate).classify_candidate(Document("", CHINESE_STORY)) is None


def test_compare_rejects_classic_method():
    with pytest.raises(simindex.UsageError, match="classic"):
        compare_texts(ENGLISH_STORY, CHINESE_STORY, classic=True)
