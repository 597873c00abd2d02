"""Measure the recall of related pages and of search against exhaustive scans, and their latency against plain FTS5."""

import random
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from arguments import add_limit_argument, create_parser
from corpus import Corpus
from data import LANGUAGES, read_articles
from sklearn.feature_extraction import DictVectorizer
from sklearn.preprocessing import normalize
from timing import measure_latency

import simindex
from simindex.search.related import select_query_terms
from simindex.storage import Store
from simindex.storage.document_frequencies import DocumentFrequencyCache
from simindex.text.document import Document

TOP_K = 10
BM25_K1 = 2
BM25_B = 0.75


class ExhaustiveScorer:
    """Scores every page, given the term counts of each."""

    def __init__(self, term_counts):
        self._vectorizer = DictVectorizer()
        self._counts = self._vectorizer.fit_transform(term_counts).tocsc()
        self._page_count = len(term_counts)
        self._document_frequencies = np.diff(self._counts.indptr)
        self._lengths = np.asarray(self._counts.sum(axis=1)).ravel()
        sublinear_counts = self._counts.copy()
        sublinear_counts.data = 1 + np.log(sublinear_counts.data)
        idf = np.log((self._page_count + 2) / (self._document_frequencies + 1))
        self._vectors = normalize(sublinear_counts.multiply(idf).tocsr())

    def compute_cosines(self, row):
        """Return the TF-IDF cosine of each page with page `row`, and 0 for that page itself."""
        cosines = (self._vectors @ self._vectors[row].T).toarray().ravel()
        cosines[row] = 0
        return cosines

    def compute_bm25(self, terms):
        """Return the BM25 score of each page for `terms`."""
        columns = [self._vectorizer.vocabulary_[term] for term in terms]
        counts = self._counts[:, columns].toarray()
        frequencies = self._document_frequencies[columns]
        idf = np.log(1 + (self._page_count - frequencies + 0.5) / (frequencies + 0.5))
        length_norms = 1 - BM25_B + BM25_B * self._lengths / self._lengths.mean()
        return (counts * (BM25_K1 + 1) / (counts + BM25_K1 * length_norms[:, None])) @ idf


def sample_keywords(term_counts, rng):
    """Return two or three of the terms in `term_counts`, to simulate a keyword query."""
    terms = [term for term in term_counts if len(term) > 1]
    return rng.sample(terms, min(len(terms), rng.choice((2, 3))))


def compute_top_k_recall(retrieved_rows, scores):
    """Return the ratio of the TOP_K best `scores` in `retrieved_rows`. Any row that ties for the last rank counts."""
    top_scores = np.sort(scores[scores > 0])[::-1][:TOP_K]
    return min(1, np.count_nonzero(scores[retrieved_rows] >= top_scores[-1] - 1e-9) / len(top_scores))


def measure_recall(language, directory, articles, query_count):
    pages = [
        {"id": row, "title": article.get("title"), "text": article["text"]} for row, article in enumerate(articles)
    ]
    rng = random.Random(0)
    related_recalls = []
    search_recalls = []
    with simindex.Index(directory / f"{language}.db") as index:
        keys = [
            str(page["id"]) for page, outcome in zip(pages, index.add(pages), strict=True) if outcome.status == "added"
        ]
        rows_by_key = {key: row for row, key in enumerate(keys)}
        term_counts = [index.show(key).tf for key in keys]
        scorer = ExhaustiveScorer(term_counts)
        for row in rng.sample(range(len(keys)), query_count):
            related_rows = [rows_by_key[hit.url] for hit in next(index.query(keys[row], related=True)).hits]
            related_recalls.append(compute_top_k_recall(related_rows, scorer.compute_cosines(row)))

            keywords = sample_keywords(term_counts[row], rng)
            # The stop word makes a phrase match unlikely, which would rank above the BM25 order.
            hits = index.search(" the ".join(keywords))
            search_rows = [rows_by_key[url] for hit in hits for url in (hit.url, *hit.copies)]
            search_recalls.append(compute_top_k_recall(search_rows, scorer.compute_bm25(keywords)))
    print(
        f"{language}: recall of an exhaustive top {TOP_K}:"
        f" related {np.mean(related_recalls):.3f}, search {np.mean(search_recalls):.3f}",
        flush=True,
    )


def count_page_terms(page):
    return Document(page["title"], page["text"]).term_frequencies


def create_fts_table(connection, pages):
    """Create a plain FTS5 table with the terms that simindex indexes for `pages`."""
    connection.execute("CREATE VIRTUAL TABLE pages USING fts5(words, content='', tokenize=\"ascii tokenchars '''.,'\")")
    for page in pages:
        content = "".join(f"{term} " * count for term, count in count_page_terms(page).items())
        connection.execute("INSERT INTO pages VALUES (?)", [content])
    connection.commit()


def search_fts_table(connection, terms):
    statement = "SELECT rowid FROM pages WHERE pages MATCH ? ORDER BY rank LIMIT ?"
    return connection.execute(statement, [" OR ".join(f'"{term}"' for term in terms), TOP_K]).fetchall()


def compare_latency(corpus, directory, page_count, query_count):
    """Print the median latency of simindex, and of a ranked FTS5 query for the same terms."""
    rng = random.Random(0)
    location = directory / "large.db"
    with simindex.Index(location) as index, closing(sqlite3.connect(directory / "fts.db")) as connection:
        index.add(map(corpus.generate_page, range(page_count)))
        create_fts_table(connection, map(corpus.generate_page, range(page_count)))
        with closing(Store(location)) as store, store.begin_read() as transaction:
            frequencies = DocumentFrequencyCache().get_frequencies(transaction)

        def compare_operation(name, run_query, queries, term_lists):
            simindex_ms = measure_latency(run_query, queries).median_ms
            fts_ms = measure_latency(partial(search_fts_table, connection), term_lists).median_ms
            print(
                f"{name} at {page_count:,} pages: {simindex_ms:.1f} ms,"
                f" plain FTS5 {fts_ms:.1f} ms: {simindex_ms / fts_ms:.2f} times"
            )

        pages = [page for page, _ in corpus.generate_queries(page_count, query_count)]
        term_counts = [count_page_terms(page) for page in pages]
        related_terms = [select_query_terms(frequencies, counts) for counts in term_counts]
        keyword_lists = [sample_keywords(counts, rng) for counts in term_counts]
        compare_operation("related", lambda page: next(index.query(page, related=True)), pages, related_terms)
        compare_operation("search", lambda keywords: index.search(" ".join(keywords)), keyword_lists, keyword_lists)


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "--pages", type=int, default=100_000, help="number of generated pages; 0 skips the latency test"
    )
    parser.add_argument("--queries", type=int, default=200)
    add_limit_argument(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for language in LANGUAGES:
            articles = read_articles(arguments.data_directory, language, arguments.limit)
            measure_recall(language, Path(directory), articles, arguments.queries)
        if arguments.pages:
            compare_latency(Corpus(arguments.data_directory), Path(directory), arguments.pages, arguments.queries)


if __name__ == "__main__":
    main()
