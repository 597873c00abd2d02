"""`ignore_text` in `query` and `compare`."""

import pickle

import pytest

import simindex
from simindex import PageError
from simindex.matching.ignored_text import IgnoredText
from simindex.search.cache import MatchCache
from simindex.search.ignored_text import MaskingCache
from simindex.text.document import Document
from tests.support.samples import generate_chinese_text, generate_text, make_record

TASK_TEXT = generate_text("task", 120)
TASK = {"text": TASK_TEXT}


def make_answer(seed, task_text=TASK_TEXT):
    return {"text": f"{generate_text(f'lead {seed}', 30)}\n{task_text}\n{generate_text(seed, 40)}"}


@pytest.mark.parametrize("task_text", [TASK_TEXT, generate_chinese_text("task")], ids=["latin", "han"])
@pytest.mark.parametrize("classic", [False, True])
def test_compare_ignores_task(task_text, classic):
    a, b = make_answer(1, task_text), make_answer(2, task_text)

    assert simindex.compare(a, b, classic=classic).relation == "near-duplicate"
    assert simindex.compare(a, b, classic=classic, ignore_text={"text": task_text}).relation == "different"


def test_query_masks_task_in_stored_pages(index):
    index.add([make_record("copy", make_answer(1)["text"]), make_record("other", make_answer(2)["text"])])

    (answer,) = index.query(make_answer(1), ignore_text=TASK)

    assert [(hit.url, hit.relation) for hit in answer.hits] == [("https://news.example/copy", "identical")]


def test_query_ignores_stored_page_for_one_call(index):
    index.add([{"id": "task", **TASK}, {"id": "other", **make_answer(2)}])

    assert next(index.query(make_answer(1), ignore_text="task")).hits == ()
    assert len(next(index.query(make_answer(1))).hits) == 2


def test_passage_offsets_refer_to_original_text():
    copied_text = generate_text("copied", 60)
    a, b = ({"text": f"{make_answer(seed)['text']}\n{copied_text}"} for seed in (1, 2))

    (passage,) = simindex.compare(a, b, passages=True, ignore_text=TASK).passages

    assert a["text"][passage.query.start : passage.query.end] == copied_text


def test_mask_text_masks_short_template_lines_only_as_lines():
    ignored_text = IgnoredText(["1. Method\n2. Results"])

    masked_text = ignored_text.mask_text("1. METHOD:\nWe tried 1 method.\n2. Results")

    assert masked_text == "…         \nWe tried 1 method.\n…         "


def test_masking_cache_masks_after_pickling():
    cache = pickle.loads(pickle.dumps(MaskingCache(MatchCache(), IgnoredText([TASK_TEXT]))))

    assert cache.prepare_document(Document("", TASK_TEXT)).text.strip() == "…"


@pytest.mark.parametrize("content", [None, "", " \n"], ids=["missing", "empty", "blank"])
def test_unreadable_ignored_text_raises_page_error(tmp_path, content):
    path = tmp_path / "task.txt"
    if content is not None:
        path.write_text(content)

    with pytest.raises(PageError, match=r"task\.txt.*the text to ignore"):
        simindex.compare(make_answer(1), make_answer(2), ignore_text=path)
