"""Compile each gettext catalog (.po) under simindex/reports/locale into the .mo file next to it.

The .mo files are committed, so that neither a checkout nor a wheel needs a build step.
tests/reports/test_i18n.py fails if one is out of date.

Usage: .venv/bin/python scripts/compile_messages.py
"""

from datetime import UTC, datetime
from pathlib import Path

from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

LOCALE_DIRECTORY = Path(__file__).resolve().parents[1] / "simindex" / "reports" / "locale"


def compile_catalog(po_path: Path) -> Path:
    """Compile `po_path`, and return the path of the .mo file."""
    with po_path.open("rb") as po_file:
        catalog = read_po(po_file, abort_invalid=True)
    # Babel defaults to the current time, which would change the output on every run.
    catalog.creation_date = datetime.fromtimestamp(0, UTC)
    mo_path = po_path.with_suffix(".mo")
    with mo_path.open("wb") as mo_file:
        write_mo(mo_file, catalog)
    return mo_path


def main() -> None:
    for po_path in sorted(LOCALE_DIRECTORY.glob("*/LC_MESSAGES/*.po")):
        print(f"Wrote {compile_catalog(po_path)}")


if __name__ == "__main__":
    main()
