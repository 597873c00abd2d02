"""Identification of a text's language, and of a term's script."""

import unicodedata
from functools import cache
from typing import Any

_SAMPLE_COUNT = 4
_SAMPLE_LENGTH = 100
"""A longer text is identified from _SAMPLE_COUNT evenly spaced samples of this many characters."""
_STANDARD_LANGUAGES = {"wuu": "zh", "yue": "zh", "pcm": "en", "ary": "ar", "arz": "ar", "nn": "no", "ms": "id"}
"""The identifier confuses these varieties with their standard or sibling language."""
_NO_LANGUAGE = "zxx"
_SCRIPT_ALIASES = {"HIRAGANA": "CJK", "KATAKANA": "CJK"}


def detect_language(text: str) -> str | None:
    """Return the ISO 639 code of the main language of `text`, or None if it is not prose, such as a table."""
    if len(text) > _SAMPLE_COUNT * _SAMPLE_LENGTH:
        step = len(text) // _SAMPLE_COUNT
        text = " ".join(text[index * step : index * step + _SAMPLE_LENGTH] for index in range(_SAMPLE_COUNT))
    language: str = _load_identifier().classify(text)[0]
    return None if language == _NO_LANGUAGE else _STANDARD_LANGUAGES.get(language, language)


def are_different_languages(first_language: str | None, second_language: str | None) -> bool:
    return None not in (first_language, second_language) and first_language != second_language


def get_script(term: str) -> str:
    """Return the script of the first character of `term`, such as "LATIN", "CJK" or "DIGIT"."""
    return _get_character_script(term[0])


@cache
def _get_character_script(character: str) -> str:
    script = unicodedata.name(character, "").partition(" ")[0]
    return _SCRIPT_ALIASES.get(script, script)


@cache
def _load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)
