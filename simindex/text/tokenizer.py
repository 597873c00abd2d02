"""Word segmentation for all scripts, and term counting. A term is a normalized word that is not a stop word."""

import logging
import re
import tempfile
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simindex.text.normalization import (
    CHAR_DIGIT,
    CHAR_HAN,
    CHAR_HIRAGANA,
    CHAR_KATAKANA,
    CHAR_LETTER,
    CHAR_UNSPACED,
    NormalizedText,
    decode_code_points,
    join_normalized_texts,
    normalize_text,
)

_ENGLISH_STOP_WORDS = """
a an the this that these those each every either neither some any no all both such other another
i me my mine we us our ours you your yours he him his she her hers it its they them their theirs
myself ourselves yourself himself herself itself themselves who whom whose which what when where why how
am is are was were be been being have has had having do does did doing
will would shall should can could may might must
and or but nor so yet if then than because as while although though unless until whether
of to in on at by for with from into onto about over under between among through during before after
above below up down out off against within without upon per via
not only also just very too more most there here again once
i'm i've i'd i'll we're we've we'll you're you've you'll he's she's it's they're they've that's there's
isn't aren't wasn't weren't don't doesn't didn't hasn't haven't hadn't won't wouldn't can't couldn't
"""
_CHINESE_STOP_WORDS = """
的 地 得 了 着 过 之 所 吗 呢 吧 啊 呀 嘛 么 啦 哦
我 你 您 他 她 它 我们 你们 他们 她们 它们 咱们 自己 其 此 该 各 每 某
这 那 这个 那个 这些 那些 这样 那样 这里 那里 这种 那种 这么 那么 其中 其他 什么 怎么 哪 谁
是 有 在 为 于 以 对 把 被 让 给 从 向 到 由 将 比 跟 对于 关于 由于 为了 按照
和 与 及 或 而 并 且 但 则 以及 或者 而且 并且 但是 可是 然而 因为 所以 因此 如果 虽然 即使 不过
也 都 就 还 又 再 才 已 已经 很 更 最 太 不 没 没有 却 只 便 就是 还是 也是 不是
会 能 要 可 可以 个 一个 一些 一 等 上 中 下 里
"""
_JAPANESE_STOP_WORDS = "の に は を が と で も へ や な から まで には では との への です ます します する した して"

STOP_WORDS = frozenset((_ENGLISH_STOP_WORDS + _CHINESE_STOP_WORDS + _JAPANESE_STOP_WORDS).split())
"""Words that carry no information about a page's subject. Term counts exclude them, and shingles include them."""

_ACRONYMS = {word.upper() for word in _ENGLISH_STOP_WORDS.split()} - {"AND", "OR", "NOT"}
"""The English stop words in uppercase, except for the three that users type as search operators."""
_MAX_ACRONYM_RUN_LENGTH = 2
"""More consecutive uppercase words than this are ordinary text in uppercase, not acronyms."""
_UPPERCASE_RUN_PATTERN = re.compile(r"[A-ZＡ-Ｚ](?<![A-Za-zＡ-Ｚ].)[A-ZＡ-Ｚ]++(?: [A-ZＡ-Ｚ]++)*(?![a-z])")
_CHUNK_LENGTH = 200_000
"""A text with more characters is counted in chunks, because a list of words takes about 100 bytes for each word."""
_SPACE_CODE_POINT = np.uint32(ord(" "))


def count_terms(*texts: str | NormalizedText) -> dict[str, int]:
    """Return the total count of each term in `texts`. Each `str` is normalized first."""
    normalized_texts = [normalize_text(text) if isinstance(text, str) else text for text in texts]
    chunks = _iter_chunks(join_normalized_texts(normalized_texts))
    word_counts = Counter(chain.from_iterable(map(segment_words, chunks)))
    for stop_word in STOP_WORDS.intersection(word_counts):
        word_counts.pop(stop_word)
    return dict(word_counts)


def count_acronyms(text: str) -> dict[str, int]:
    """Return the count of each stop word that `text` has in uppercase as an acronym, such as WHO."""
    uppercase_runs = (unicodedata.normalize("NFKC", run).split() for run in _UPPERCASE_RUN_PATTERN.findall(text))
    short_runs = (words for words in uppercase_runs if len(words) <= _MAX_ACRONYM_RUN_LENGTH)
    acronyms = [word for word in chain.from_iterable(short_runs) if word in _ACRONYMS]
    return Counter(acronyms) if acronyms else {}


def count_classic_terms(text: str) -> dict[str, int]:
    """Return the word counts for `--classic`: all words that jieba finds in the lowercase `text`, even stop words."""
    words = load_jieba_tokenizer().cut(text.lower())
    return Counter(word for word in words if any(map(str.isalnum, word)))


def segment_words(text: str | NormalizedText) -> list[str]:
    """Return the normalized words of `text`, including stop words, grouped by script.

    Chinese is segmented by jieba, and a run of hiragana or of katakana is one word. Other scripts without spaces have
    no dictionary here, and are split into overlapping letter bigrams.
    """
    normalized_text = normalize_text(text) if isinstance(text, str) else text
    char_classes = normalized_text.char_classes
    words = split_spaced_words(normalized_text)
    max_char_class = char_classes.max(initial=0)
    if max_char_class >= CHAR_HAN:
        words += segment_chinese_words(extract_character_runs(normalized_text, char_classes == CHAR_HAN))
    if max_char_class >= CHAR_HIRAGANA:
        words += extract_character_runs(normalized_text, char_classes == CHAR_HIRAGANA)
        words += extract_character_runs(normalized_text, char_classes == CHAR_KATAKANA)
    if max_char_class >= CHAR_UNSPACED:
        for run in extract_character_runs(normalized_text, char_classes == CHAR_UNSPACED):
            words += _extract_letter_bigrams(run)
    return words


def split_spaced_words(text: NormalizedText) -> list[str]:
    """Return the numbers in `text` and its words in scripts that are written with spaces."""
    return extract_character_runs(text, (text.char_classes == CHAR_LETTER) | (text.char_classes == CHAR_DIGIT))


def segment_chinese_words(han_runs: list[str]) -> list[str]:
    """Segment `han_runs`, which are runs of Han characters, into words with rjieba, the faster port of jieba."""
    import rjieba

    # The runs are joined so that one call segments them all, and the separators are filtered out again.
    return list(filter(" ".__ne__, rjieba.cut(" ".join(han_runs))))


def extract_character_runs(text: NormalizedText, character_mask: NDArray[np.bool_]) -> list[str]:
    """Return the runs of consecutive characters of `text` that `character_mask` selects."""
    return decode_code_points(np.where(character_mask, text.code_points, _SPACE_CODE_POINT)).split()


def find_body_offset(title: str, text: str) -> int:
    """Return the offset after the first line of `text` if that line repeats `title`, else 0."""
    if title:
        first_line, newline, body = text.lstrip().partition("\n")
        if newline and first_line.split() == title.split():
            return len(text) - len(body)
    return 0


@cache
def load_jieba_tokenizer() -> Any:
    """Return an initialized jieba tokenizer, with its warnings and progress logging suppressed.

    It gets a private temporary directory, because any user can place a jieba cache file in the shared one.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import jieba

    jieba.setLogLevel(logging.WARNING)
    tokenizer = jieba.Tokenizer()
    with tempfile.TemporaryDirectory() as cache_directory:
        tokenizer.tmp_dir = cache_directory
        tokenizer.initialize()
    return tokenizer


def _iter_chunks(text: NormalizedText) -> Iterator[NormalizedText]:
    """Yield `text` in chunks of up to _CHUNK_LENGTH characters, split between words.

    If a chunk has no separator to split at, the remaining text is yielded as one chunk.
    """
    while len(text.code_points) > _CHUNK_LENGTH:
        # The search starts at offset 1, so that no chunk is empty.
        separator_indices = np.flatnonzero(text.char_classes[1:_CHUNK_LENGTH] < CHAR_LETTER)
        if not len(separator_indices):
            break
        split_offset = separator_indices[-1] + 1
        yield text[:split_offset]
        text = text[split_offset:]
    yield text


def _extract_letter_bigrams(run: str) -> list[str]:
    """Return each pair of adjacent letters in `run`, or its only letter. A letter includes its combining marks."""
    letters: list[str] = []
    for char in run:
        if letters and unicodedata.category(char)[0] == "M":
            letters[-1] += char
        else:
            letters.append(char)
    return [first + second for first, second in pairwise(letters)] or letters
