"""Measure the accuracy and latency of phrase search, and the topic precision of related pages.

Uses only the public API, so it runs on any release. For an older release, set PYTHONPATH to its tree, and use a
separate --index-directory.
"""

import random
import re
import tempfile
from pathlib import Path
from statistics import mean

from arguments import add_limit_argument, create_parser
from corpus import Corpus, filter_by_language
from data import LANGUAGES, read_articles, read_records
from timing import measure_latency

import simindex

TOP_K = 10
"""The default number of results of `search` and of related pages."""


def sample_phrases(texts, language, phrase_count, rng):
    """Return `phrase_count` random phrases of `texts`: 8 to 16 Han characters, or 7 English words of one sentence."""
    phrases = []
    while len(phrases) < phrase_count:
        text = rng.choice(texts)
        if language == "zh":
            length = rng.randint(8, 16)
            candidates = re.findall(rf"(?=([一-鿿]{{{length}}}))", text)
        else:
            candidates = re.findall(r"(?<!\S)(?=((?:[A-Za-z]+ ){6}[A-Za-z]+)[ .,])", " ".join(text.split()))
        if candidates:
            phrases.append(rng.choice(candidates))
    return phrases


def normalize_text(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def has_phrase_in_first_hit(index, hits, phrase):
    if not hits:
        return False
    page = index.show(hits[0].url)
    return normalize_text(phrase) in normalize_text(f"{page.title} {page.text}")


def is_result_complete(hits, phrase, texts_by_key):
    """Return whether `hits` has TOP_K elements, or else includes every text that contains `phrase`."""
    expected_keys = {key for key, text in texts_by_key.items() if phrase in text}
    returned_keys = {url for hit in hits for url in (hit.url, *hit.copies)}
    return len(hits) == TOP_K or expected_keys <= returned_keys


def benchmark_queries(name, index, queries, phrases):
    """Print the precision at 1 and the latency of `queries`, which search for `phrases`. Return the hits of each."""
    latency = measure_latency(index.search, queries)
    precision = mean(
        has_phrase_in_first_hit(index, hits, phrase) for hits, phrase in zip(latency.results, phrases, strict=True)
    )
    print(f"{name}: precision at 1 {precision:.3f}; {latency.median_ms:.1f} ms, p99 {latency.p99_ms:.0f}")
    return latency.results


def benchmark_phrases(name, index, phrases, rng, texts_by_key=None):
    """Search for `phrases` without and with quotes. With `texts_by_key`, also measure completeness."""
    index.search(phrases[0])
    benchmark_queries(f"{name}, unquoted", index, phrases, phrases)
    hit_lists = benchmark_queries(f"{name}, quoted", index, [f'"{phrase}"' for phrase in phrases], phrases)
    if texts_by_key:
        complete_ratio = mean(
            is_result_complete(hits, phrase, texts_by_key) for hits, phrase in zip(hit_lists, phrases, strict=True)
        )
        print(f"{name}, quoted, complete results: {complete_ratio:.3f}")
    keyword_queries = [" ".join(rng.sample(list(index.show(hits[0].url).tf), 2)) for hits in hit_lists if hits]
    print(f"{name}, two keywords: {measure_latency(index.search, keyword_queries).median_ms:.1f} ms", flush=True)


def open_populated_index(location, pages):
    """Open the index at `location`, and add `pages` if it is empty."""
    index = simindex.Index(location).open(create=True)
    if not index.stats().pages:
        index.add(pages)
    return index


def evaluate_related_pages(arguments, directory):
    """Print the ratio of related pages with the query's topic. A missing result counts as incorrect."""
    training_pages = read_records(arguments.data_directory / "topics/sogou-train.jsonl.xz", arguments.limit)
    test_pages = read_records(arguments.data_directory / "topics/sogou-test.jsonl.xz", arguments.limit)
    labels_by_id = {page["id"]: page["label"] for page in training_pages + test_pages}
    # No constant was tuned on the test split.
    query_pages = random.Random(arguments.seed).sample(test_pages, 2 * arguments.queries)
    for name, pages in ("whole set", training_pages + test_pages), ("training half", training_pages):
        with open_populated_index(directory / f"sogou {name}.db", pages) as index:
            stored_ids = {page.url for page in index.list()}
            queries = [page["id"] if page["id"] in stored_ids else {"text": page["text"]} for page in query_pages]
            results = index.query(queries, related=True, jobs=1)
            topic_matches = [
                labels_by_id[hit.url] == page["label"]
                for page, result in zip(query_pages, results, strict=True)
                for hit in result.hits
            ]
        precision = sum(topic_matches) / TOP_K / len(query_pages)
        print(
            f"sogou, {name}: {precision:.3f} of the top {TOP_K}"
            f" have the query's topic ({mean(topic_matches):.3f} of hits)"
        )


def benchmark_articles(arguments, directory):
    articles_by_language = {
        language: read_articles(arguments.data_directory, language, arguments.limit) for language in LANGUAGES
    }
    all_articles = articles_by_language["zh"] + articles_by_language["en"]
    with open_populated_index(arguments.db or directory / "articles.db", all_articles) as index:
        stored_ids = {page.url for page in index.list()}
        for language, articles in articles_by_language.items():
            rng = random.Random(arguments.seed)
            texts_by_key = {article["id"]: article["text"] for article in articles if article["id"] in stored_ids}
            phrases = sample_phrases(list(texts_by_key.values()), language, arguments.queries, rng)
            benchmark_phrases(f"{language} articles", index, phrases, rng, texts_by_key)


def benchmark_generated_pages(arguments, directory):
    corpus = Corpus(arguments.data_directory)
    rng = random.Random(arguments.seed)
    page_count = arguments.pages
    with open_populated_index(directory / f"{page_count}.db", map(corpus.generate_page, range(page_count))) as index:
        page_numbers = sorted(rng.sample(range(page_count), 2 * arguments.queries))
        pages = [corpus.generate_page(page_number) for page_number in page_numbers]
        for language in LANGUAGES:
            texts = [page["text"] for page in filter_by_language(pages, language)]
            phrases = sample_phrases(texts, language, arguments.queries, rng)
            benchmark_phrases(f"{language} of {page_count:,} generated pages", index, phrases, rng)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--index-directory", type=Path, help="a directory in which to keep the indexes between runs")
    parser.add_argument("--pages", type=int, default=100_000, help="number of generated pages; 0 skips them")
    parser.add_argument("--queries", type=int, default=500, help="number of phrases per language")
    parser.add_argument("--seed", type=int, default=1, help="the search constants were tuned with seed 0")
    parser.add_argument("--db", help="the URL of an empty database for the articles (default: a SQLite file)")
    add_limit_argument(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = arguments.index_directory or Path(temporary_directory)
        evaluate_related_pages(arguments, directory)
        benchmark_articles(arguments, directory)
        if arguments.pages:
            benchmark_generated_pages(arguments, directory)


if __name__ == "__main__":
    main()
