"""Message translation with gettext.

Messages are written in English with `str.format` placeholders. The catalog of each other language is
locale/LANGUAGE/LC_MESSAGES/simindex.po; run scripts/compile_messages.py after editing one.
"""

from functools import cache
from gettext import NullTranslations, translation
from pathlib import Path

DEFAULT_LANGUAGE = "en"
LANGUAGES = (DEFAULT_LANGUAGE, "zh")
LOCALE_DIRECTORY = Path(__file__).with_name("locale")
GETTEXT_DOMAIN = "simindex"


@cache
def load_translations(language: str) -> NullTranslations:
    """Load the compiled catalog of `language`. English has none, so its messages are returned unchanged."""
    if language == DEFAULT_LANGUAGE:
        return NullTranslations()
    return translation(GETTEXT_DOMAIN, LOCALE_DIRECTORY, [language])


def gettext(language: str, message: str, /, **values: object) -> str:
    """Translate `message` into `language` and substitute `values` for its placeholders."""
    return load_translations(language).gettext(message).format(**values)


def ngettext(language: str, singular: str, plural: str, count: int, /, **values: object) -> str:
    """Translate the plural form for `count` into `language`, substituting `values` and `count` (as `{n}`)."""
    return load_translations(language).ngettext(singular, plural, count).format(n=count, **values)
