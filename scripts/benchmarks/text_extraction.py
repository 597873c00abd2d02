"""Compare main text, titles and CPU time with trafilatura, resiliparse and GNE, on the labelled pages."""

import re
import time
import unicodedata
from collections import Counter, defaultdict
from itertools import batched
from statistics import mean

from arguments import add_limit_argument, create_parser
from data import is_site_held_out, read_labelled_pages

from simindex.extraction.extractor import extract_content
from simindex.text.encoding import decode_text

TOKEN_PATTERN = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")
MIN_RECALL = 0.3
"""A page counts as lost if less than this ratio of its gold shingles is extracted."""
BATCH_SIZE = 50
"""The extractors alternate after this many pages, so that changes in system load affect them equally."""
COLUMNS = "F1 zh", "F1 en", "title zh", "title en", "lost all", "lost article", "WCXB F1"


def extract_with_simindex(url, html):
    content = extract_content(url, decode_text(html), "html")
    return content.title, content.text


def extract_with_trafilatura(url, html):
    from trafilatura import bare_extraction

    document = bare_extraction(html, url=url or None, with_metadata=True, include_comments=False)
    return (document.title or "", document.text or "") if document else ("", "")


def extract_with_resiliparse(url, html):
    from resiliparse.extract.html2text import extract_plain_text
    from resiliparse.parse.encoding import bytes_to_str, detect_encoding

    return None, extract_plain_text(bytes_to_str(html, detect_encoding(html)), main_content=True)


def extract_with_gne(url, html):
    from gne import GeneralNewsExtractor

    try:
        article = GeneralNewsExtractor().extract(decode_text(html))
    except Exception:  # GNE raises a bare Exception if it finds no text.
        return "", ""
    return article["title"], article["content"]


EXTRACTORS = {
    "simindex": extract_with_simindex,
    "trafilatura": extract_with_trafilatura,
    "resiliparse": extract_with_resiliparse,
    "gne": extract_with_gne,
}
"""Each takes a URL and HTML bytes, and returns the title, or None if it extracts no titles, and the main text."""


def build_shingles(text):
    """Return the four-token shingles of `text`. A token is a word or a Han character."""
    tokens = TOKEN_PATTERN.findall(unicodedata.normalize("NFKC", text).lower())
    return set(zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False)) or {tuple(tokens)}


def compute_word_f1(text, gold_text):
    """Return the metric of the WCXB benchmark: F1 over word counts."""
    actual_counts = Counter(re.findall(r"\w+", text.lower()))
    expected_counts = Counter(re.findall(r"\w+", gold_text.lower()))
    return 2 * (actual_counts & expected_counts).total() / (actual_counts.total() + expected_counts.total())


def normalize_title(title):
    return "".join(unicodedata.normalize("NFKC", title).split())


def score_extractions(gold_records, extractions):
    """Return the per-page scores of the (title, text) pairs in `extractions`, by column name."""
    scores = defaultdict(list)
    for gold, (title, text) in zip(gold_records, extractions, strict=True):
        is_archived = "file" in gold
        is_from_wcxb = not is_archived or "wcxb" in gold["file"]
        if gold["text"] and is_from_wcxb:
            scores["WCXB F1"].append(compute_word_f1(text, gold["text"]))
        if not is_archived:
            continue
        if gold["text"]:
            actual_shingles = build_shingles(text)
            expected_shingles = build_shingles(gold["text"])
            shared_count = len(actual_shingles & expected_shingles)
            scores[f"F1 {gold['lang']}"].append(2 * shared_count / (len(actual_shingles) + len(expected_shingles)))
            is_lost = shared_count < MIN_RECALL * len(expected_shingles)
            scores["lost all"].append(is_lost)
            scores[f"lost {gold['kind']}"].append(is_lost)
        if gold["title"] and title is not None:
            scores[f"title {gold['lang']}"].append(normalize_title(title) == normalize_title(gold["title"]))
    return scores


def run_extractors(names, pages):
    """Return the extractions from `pages` and the CPU seconds, both by extractor name."""
    extractions = defaultdict(list)
    cpu_seconds = defaultdict(float)
    for name in names:
        EXTRACTORS[name]("", b"<p>Imports are not timed.</p>")
    for batch in batched(pages, BATCH_SIZE, strict=False):
        for name in names:
            start_time = time.process_time()
            extractions[name] += [EXTRACTORS[name](gold["url"] or "", html) for gold, html in batch]
            cpu_seconds[name] += time.process_time() - start_time
    return extractions, cpu_seconds


def main():
    parser = create_parser(__doc__)
    parser.add_argument("extractors", nargs="*", default=list(EXTRACTORS), help=f"any of {', '.join(EXTRACTORS)}")
    parser.add_argument("--set-aside", dest="held_out_only", action="store_true", help="use only the held-out sites")
    add_limit_argument(parser)
    arguments = parser.parse_args()
    pages = read_labelled_pages(arguments.data_directory, arguments.limit)
    if arguments.held_out_only:
        pages = [(gold, html) for gold, html in pages if is_site_held_out(gold)]
    extractions, cpu_seconds = run_extractors(arguments.extractors, pages)

    print("| Extractor |", " | ".join(COLUMNS), "| CPU ms per page |")
    print("|---" * (len(COLUMNS) + 2) + "|")
    for name in arguments.extractors:
        scores = score_extractions([gold for gold, _ in pages], extractions[name])
        cells = [f"{mean(scores[column]):.3f}" if scores[column] else "" for column in COLUMNS]
        print(f"| {name} |", " | ".join(cells), f"| {1000 * cpu_seconds[name] / len(pages):.2f} |")


if __name__ == "__main__":
    main()
