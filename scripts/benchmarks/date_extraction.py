"""Compare the accuracy of publication dates with htmldate's, on the dated pages."""

from functools import partial
from statistics import mean

from arguments import add_limit_argument, create_parser
from data import is_site_held_out, read_records
from htmldate import find_date

from simindex.extraction.extractor import extract_content


def extract_with_simindex(url, html):
    return extract_content(url, html, "html").date


def extract_with_htmldate(url, html, *, extensive):
    return find_date(html, url=url, extensive_search=extensive, original_date=True)


EXTRACTORS = {
    "simindex": extract_with_simindex,
    "htmldate, fast": partial(extract_with_htmldate, extensive=False),
    "htmldate, extensive": partial(extract_with_htmldate, extensive=True),
}


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--set-aside", dest="held_out_only", action="store_true", help="use only the held-out sites")
    add_limit_argument(parser)
    arguments = parser.parse_args()
    pages = read_records(arguments.data_directory / "dated-pages.jsonl.xz", arguments.limit)
    if arguments.held_out_only:
        pages = [page for page in pages if is_site_held_out(page)]
    print(f"| {len(pages)} pages | Correct | Incorrect |\n|---|--:|--:|")
    for name, extract_date in EXTRACTORS.items():
        # The first ten characters of an ISO 8601 timestamp are its date.
        date_pairs = [((extract_date(page["url"], page["html"]) or "")[:10], page["gold_date"]) for page in pages]
        correct_ratio = mean(actual == expected for actual, expected in date_pairs)
        incorrect_ratio = mean(actual not in ("", expected) for actual, expected in date_pairs)
        print(f"| {name} | {correct_ratio:.3f} | {incorrect_ratio:.3f} |")


if __name__ == "__main__":
    main()
