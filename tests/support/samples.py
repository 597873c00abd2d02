"""Deterministic sample data. The same seed gives the same text, and different seeds give unrelated texts."""

import json
import random
from dataclasses import replace
from itertools import batched, product
from pathlib import Path

from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.models.sources import SourceProvenance
from simindex.sources.files import read_stream
from simindex.sources.loader import load_single_page

DATA_DIRECTORY = Path(__file__).parents[1] / "data"

_WORDS_PER_SENTENCE = 10
_CHARACTERS_PER_SENTENCE = 20
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_WORDS = ["".join(syllables) for syllables in product(_SYLLABLES[::3], _SYLLABLES[::4], _SYLLABLES[::5])]
_HAN_CHARACTERS = [bytes([row, cell]).decode("gb2312") for row in range(0xB0, 0xC8) for cell in range(0xA1, 0xFF)]
"""The first 24 rows of the common characters in GB 2312."""


def generate_text(seed, word_count=200):
    """Return `word_count` random pseudo-words, in sentences of ten."""
    words = random.Random(f"prose {seed}").choices(_WORDS, k=word_count)
    sentences = batched(words, _WORDS_PER_SENTENCE, strict=False)
    return " ".join(" ".join(sentence).capitalize() + "." for sentence in sentences)


def generate_chinese_text(seed, character_count=400):
    """Return `character_count` random Chinese characters, in sentences of twenty."""
    characters = random.Random(f"chinese {seed}").choices(_HAN_CHARACTERS, k=character_count)
    sentences = batched(characters, _CHARACTERS_PER_SENTENCE, strict=False)
    return "".join("".join(sentence) + "。" for sentence in sentences)


def replace_random_words(text, seed, ratio=0.2):
    """Return `text` with each word replaced by a random pseudo-word with probability `ratio`."""
    rng = random.Random(f"spun {seed}")
    return " ".join(rng.choice(_WORDS) if rng.random() < ratio else word for word in text.split())


def make_record(name, text=None, *, site="news.example", **fields):
    """Return a record for https://`site`/`name`. The default `text` is generated from `site` and `name`."""
    if text is None:
        text = generate_text(f"{site}/{name}")
    return {"url": f"https://{site}/{name}", "text": text, **fields}


def write_json_lines(path, *records):
    """Write `records` to `path` as JSON Lines, and return `path`."""
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def make_html(title, *paragraphs):
    """Return an HTML article. `title` and `paragraphs` are not escaped, so they may contain markup."""
    body = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    return f"<!doctype html><meta charset=utf-8><title>{title}</title><article><h1>{title}</h1>{body}</article>"


def parse_content(url, content, kind=None):
    """Parse `content` as the page at `url`: bytes as a file, and a string as a record's field.

    `kind` overrides the detected content kind. Raises PageError if there is no usable page.
    """
    if content and isinstance(content, bytes):
        [page] = read_stream(iter([content]), SourceProvenance(origin=url))
        if isinstance(page, RawPage):
            page = replace(page, url=url, content_kind=kind or page.content_kind)
    else:
        page = RawPage(url=url, content=content or "", content_kind=kind)
    return load_single_page(page, ReadOptions())
