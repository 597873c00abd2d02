"""Compare the latency of `Index.query`, from text to verified and ranked hits, with jieba and an in-memory LSH."""

import random
import sys
import tempfile
from functools import partial
from pathlib import Path

from arguments import add_data_argument, add_limit_argument, create_parser
from corpus import Corpus, filter_by_language
from data import LANGUAGES, read_articles
from peers import CarefulPeer
from timing import compute_median_usage, measure_latency, measure_process, measure_simindex

import simindex

WARMUP_QUERY_COUNT = 20
COLD_START_RUN_COUNT = 9
MIN_PEER_SCORE = 0.5
IMPORT_PROGRAM = "import click, compression.zstd, datasketch, numpy, opencc, orjson, rjieba, sqlalchemy, turbohtml"


def query_peer(peer, page):
    scores = peer.query_text(page["text"])
    return sorted(((score, key) for key, score in scores.items() if score >= MIN_PEER_SCORE), reverse=True)


def measure_warm_latency(run_query, queries):
    """Return the `LatencyReport` of `queries`, excluding the first WARMUP_QUERY_COUNT."""
    for query in queries[:WARMUP_QUERY_COUNT]:
        run_query(query)
    return measure_latency(run_query, queries[WARMUP_QUERY_COUNT:])


def compare_latency(name, index, peer_pages, queries):
    """Print the latency of `queries` on `index`, and on a peer that contains only `peer_pages`."""
    peer = CarefulPeer()
    for key, page in enumerate(peer_pages):
        peer.add_text(key, page["text"])
    latency = measure_warm_latency(lambda page: next(index.query(page)), queries)
    peer_latency = measure_warm_latency(partial(query_peer, peer), queries)
    print(
        f"{name:22} simindex {latency.median_ms:.2f} ms,"
        f" p99 {latency.p99_ms:.1f} ({latency.p99_ms / latency.median_ms:.1f} medians);"
        f" peer {peer_latency.median_ms:.2f} ms, p99 {peer_latency.p99_ms:.1f};"
        f" speedup {peer_latency.median_ms / latency.median_ms:.1f}",
        flush=True,
    )


def benchmark_cold_start(location, page_path):
    """Compare a `query` process with one that only imports the same libraries."""
    import_usages = []
    query_usages = []
    for _ in range(COLD_START_RUN_COUNT):
        import_usages.append(measure_process([sys.executable, "-c", IMPORT_PROGRAM]))
        query_usages.append(measure_simindex(location, "query", page_path))
    import_seconds = compute_median_usage(import_usages).wall_seconds
    query_seconds = compute_median_usage(query_usages).wall_seconds
    print(
        f"cold query {query_seconds:.3f} s,"
        f" imports only {import_seconds:.3f} s: {query_seconds / import_seconds:.2f} times"
    )


def benchmark_generated_pages(corpus, directory, page_count, query_count):
    pages = [corpus.generate_page(page_number) for page_number in range(page_count)]
    queries = [query for query, _ in corpus.generate_queries(page_count, len(LANGUAGES) * query_count)]
    location = directory / "generated.db"
    with simindex.Index(location) as index:
        index.add(pages)
        for language in LANGUAGES:
            name = f"{page_count:,} pages, {language}"
            compare_latency(name, index, filter_by_language(pages, language), filter_by_language(queries, language))
    page_path = directory / "page.html"
    page_path.write_text(f"<h1>{pages[0]['title']}</h1><p>{pages[0]['text']}", encoding="utf-8")
    benchmark_cold_start(location, page_path)


def benchmark_real_pages(name, directory, articles, max_query_count):
    """Hold out up to a tenth of `articles` as queries, and index the others."""
    pages = [
        {"id": key, "title": article.get("title"), "text": article["text"]} for key, article in enumerate(articles)
    ]
    random.Random(0).shuffle(pages)
    query_count = min(max_query_count, len(pages) // 10)
    queries = pages[:query_count]
    indexed_pages = pages[query_count:]
    with simindex.Index(directory / f"{name}.db") as index:
        index.add(indexed_pages)
        compare_latency(name, index, indexed_pages, queries)


def main():
    parser = create_parser(__doc__, requires_data=False)
    add_data_argument(parser, nargs="?")
    parser.add_argument("--pages", type=int, default=100_000, help="number of generated pages; 0 skips them")
    parser.add_argument("--queries", type=int, default=1000, help="number of queries per language, including warm-up")
    parser.add_argument("--own", dest="page_directory", type=Path, help="a directory of at least 220 of your own pages")
    add_limit_argument(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        if arguments.data_directory:
            for language in LANGUAGES:
                articles = read_articles(arguments.data_directory, language, arguments.limit)
                benchmark_real_pages(f"articles, {language}", directory, articles, arguments.queries)
        if arguments.page_directory:
            pages = [{"title": page.title, "text": page.text} for page in simindex.extract(arguments.page_directory)]
            benchmark_real_pages("own pages", directory, pages, arguments.queries)
        if arguments.data_directory and arguments.pages:
            benchmark_generated_pages(Corpus(arguments.data_directory), directory, arguments.pages, arguments.queries)


if __name__ == "__main__":
    main()
