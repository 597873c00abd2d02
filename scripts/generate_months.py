"""Generate simindex/months.json: each language's month names and day-month order, from Unicode CLDR.

Usage: python scripts/generate_months.py

Requires Babel, which includes the CLDR data.
"""

import json
from itertools import product
from pathlib import Path

from babel import Locale

OUTPUT_PATH = Path(__file__).parents[1] / "simindex" / "months.json"
LOCALE_NAMES = str.split(
    "af ar az be bg bn ca cs cy da de el en es et eu fa fi fil fr ga gl he hi hr hu hy id is it ka kk lt lv mk ms nb "
    "nl pl pt ro ru sk sl sq sr sr_Latn sv sw ta th tr uk ur uz de_AT ar_SY"
)
MIN_MONTH_NAME_LENGTH = 3


def iter_month_names(locale):
    """Yield the lowercase name and the number of each single-word month name in `locale`."""
    for context, width in product(("format", "stand-alone"), ("wide", "abbreviated")):
        for month_number, display_name in locale.months[context][width].items():
            name = display_name.lower().removeprefix("de ").removeprefix("d’").rstrip(".")
            is_single_word = not any(character.isdigit() or character in " ." for character in name)
            if is_single_word and len(name) >= MIN_MONTH_NAME_LENGTH:
                yield name, month_number


def main():
    entries_by_language = {}
    for locale in map(Locale.parse, LOCALE_NAMES):
        is_day_first = locale.date_formats["short"].pattern.startswith("d")
        entry = entries_by_language.setdefault(locale.language, {"day_first": is_day_first, "months": {}})
        entry["months"].update(iter_month_names(locale))
    entries_by_language["en"]["months"]["sept"] = 9
    lines = [
        f'"{language}": {json.dumps(entry, ensure_ascii=False)}' for language, entry in entries_by_language.items()
    ]
    OUTPUT_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
