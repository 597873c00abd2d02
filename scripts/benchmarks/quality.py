"""Compare the accuracy of duplicate detection with the peers', on the held-out third of each data set.

RETSim is included if the package unisim is installed.
"""

import functools
import json
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from arguments import add_limit_argument, create_parser
from data import hash_article, is_held_out, read_records
from peers import PEER_CLASSES
from reuse import evaluate_reuse

import simindex
from simindex.models.matches import FULL_COPY_RELATIONS
from simindex.search.cache import MatchCache
from simindex.search.duplicates import DuplicateSearcher
from simindex.storage import Store
from simindex.text.document import Document
from simindex.urls import get_url_site


class Metrics(NamedTuple):
    """The ratio of queries with exactly the expected hits, and the precision and recall over pairs."""

    exact_ratio: float
    precision: float
    recall_by_kind: dict[str, float]


def compute_metrics(predictions, ground_truth):
    """Return the `Metrics` of `predictions`, which maps each query URL to the set of its hit URLs."""
    correct_counts = Counter()
    expected_counts = Counter()
    for url, expected in ground_truth.items():
        correct_counts[expected["kind"]] += len(predictions[url] & set(expected["copies"]))
        expected_counts[expected["kind"]] += len(expected["copies"])
    return Metrics(
        exact_ratio=mean(predictions[url] == set(expected["copies"]) for url, expected in ground_truth.items()),
        precision=correct_counts.total() / max(1, sum(map(len, predictions.values()))),
        recall_by_kind={kind: correct_counts[kind] / count for kind, count in sorted(expected_counts.items()) if count},
    )


def print_metrics(name, metrics):
    recalls = " ".join(f"{kind} {recall:.3f}" for kind, recall in metrics.recall_by_kind.items())
    print(
        f"{name:16} exact {metrics.exact_ratio:.4f}  precision {metrics.precision:.4f}  recall: {recalls}", flush=True
    )


def measure_grouping_recall(index, queries, predictions):
    """Add `queries` to `index`, and return the ratio of the pairs in `predictions` that `dupes` groups together."""
    index.add(queries)
    grouped_pairs = {
        (first_url, second_url)
        for group in index.dupes(relations=FULL_COPY_RELATIONS)
        for first_url in group.pages
        for second_url in group.pages
    }
    return mean((url, hit_url) in grouped_pairs for url, hit_urls in predictions.items() for hit_url in hit_urls)


def find_pairs_exhaustively(location, queries):
    """Return the (query URL, hit URL) pairs that the classifier accepts when every stored text is a candidate."""
    cache = MatchCache()
    cache.get_document = functools.cache(cache.get_document)
    pairs = set()
    with closing(Store(location)) as store, store.begin_read() as transaction:
        for page in simindex.extract(queries):
            searcher = DuplicateSearcher(transaction, cache, Document(page.title, page.text), get_url_site(page.url))
            result = searcher.find_duplicates(FULL_COPY_RELATIONS, exhaustive=True)
            pairs |= {(page.url, match.page.url) for match in result.matches}
    return pairs


def evaluate_simindex(location, library, queries, ground_truth, *, exhaustive):
    with simindex.Index(location) as index:
        index.add(library)
        hits_by_url = {result.url: result.hits for result in index.query(queries, top=0)}
        predictions = {
            url: {hit.url for hit in hits if hit.relation in FULL_COPY_RELATIONS} for url, hits in hits_by_url.items()
        }
        print_metrics("simindex", compute_metrics(predictions, ground_truth))
        library_sites = {get_url_site(page["url"]) for page in library}
        unseen_truth = {url: truth for url, truth in ground_truth.items() if get_url_site(url) not in library_sites}
        if unseen_truth:
            print_metrics(
                "on unseen sites", compute_metrics({url: predictions[url] for url in unseen_truth}, unseen_truth)
            )
        false_positive_count = sum(
            any(hit.url not in ground_truth[url]["copies"] for hit in hits) for url, hits in hits_by_url.items()
        )
        print(
            f"{false_positive_count} of {len(ground_truth)} queries have a false positive of any relation"
            f" ({false_positive_count / len(ground_truth):.4f})"
        )
        if exhaustive:
            pairs = find_pairs_exhaustively(location, queries)
            missed_count = sum(hit_url not in predictions[url] for url, hit_url in pairs)
            print(
                f"LSH missed {missed_count} of the {len(pairs)} pairs"
                f" of an exhaustive scan ({missed_count / len(pairs):.2%})"
            )
        print(f"dupes groups {measure_grouping_recall(index, queries, predictions):.4f} of the pairs that query finds")


def evaluate_peer(name, library, queries, ground_truth):
    """Print the metrics of a peer at the threshold that maximizes its exact ratio."""
    peer = PEER_CLASSES[name]()
    for page in library:
        peer.add_html(page["url"], page["html"])
    scores_by_url = {page["url"]: peer.query_html(page["html"]) for page in queries}
    metrics_by_threshold = {}
    for threshold in peer.thresholds:
        predictions = {
            url: {key for key, score in scores.items() if score >= threshold} for url, scores in scores_by_url.items()
        }
        metrics_by_threshold[threshold] = compute_metrics(predictions, ground_truth)
    best_threshold = max(metrics_by_threshold, key=lambda threshold: metrics_by_threshold[threshold].exact_ratio)
    print_metrics(f"{name} at {best_threshold}", metrics_by_threshold[best_threshold])


def evaluate_reposts(data_directory, location, *, held_out, with_peers, exhaustive, limit):
    """Evaluate on the held-out third of the repost queries if `held_out`, and else on the other two thirds."""
    library = read_records(data_directory / "reposts/library.jsonl.xz", limit)
    full_ground_truth = json.loads((data_directory / "reposts/truth.json").read_text())
    queries = [
        page
        for page in read_records(data_directory / "reposts/queries.jsonl.xz", limit)
        if page["url"] in full_ground_truth and is_held_out(page["url"]) == held_out
    ]
    ground_truth = {page["url"]: full_ground_truth[page["url"]] for page in queries}
    evaluate_simindex(location, library, queries, ground_truth, exhaustive=exhaustive)
    if with_peers:
        for name in PEER_CLASSES:
            evaluate_peer(name, library, queries, ground_truth)


def find_answers_with_source(index, pairs, answer_paths):
    """Return those of `answer_paths` that have the source text of their pair as a hit."""
    return {
        path
        for pair, path, result in zip(pairs, answer_paths, index.query(answer_paths, top=0, jobs=1), strict=True)
        if compute_source_id(pair) in {hit.url for hit in result.hits}
    }


def compute_source_id(pair):
    return hash_article({"text": pair["a"]})


def evaluate_class_directory(data_directory, output_directory):
    """Print how many of Clough and Stevenson's answers match their source, before and after the class is added.

    All answers are used, since the effect depends on how many students copy each source.
    """
    pairs = read_records(data_directory / "pairs/clough-stevenson.jsonl.xz")
    class_directory = output_directory / "class"
    class_directory.mkdir()
    answer_paths = [class_directory / f"{number}.txt" for number in range(len(pairs))]
    for pair, path in zip(pairs, answer_paths, strict=True):
        path.write_text(pair["b"], "utf-8")
    copied_paths = {path for pair, path in zip(pairs, answer_paths, strict=True) if pair["label"] != "non"}
    sources_by_id = {compute_source_id(pair): pair["a"] for pair in pairs}
    with simindex.Index(output_directory / "class.db") as index:
        index.add({"id": source_id, "text": text} for source_id, text in sources_by_id.items())
        paths_before = find_answers_with_source(index, pairs, answer_paths)
        index.add(class_directory)
        paths_after = find_answers_with_source(index, pairs, answer_paths)
    print(
        f"of {len(copied_paths)} copied answers, {len(paths_before & copied_paths)} match their source before the class"
        f" is added and {len(paths_after & copied_paths)} after; {len(paths_before - paths_after)} lose it;"
        f" {len(paths_after - copied_paths)} independent answers match it"
    )


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--only", choices=["reposts", "reuse", "class"])
    parser.add_argument("--tuning", action="store_true", help="evaluate on the other two thirds")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--exhaustive", action="store_true", help="also measure the recall of LSH (takes minutes)")
    parser.add_argument("--db", type=Path, help="a file in which to keep the index of the articles between runs")
    add_limit_argument(parser)
    arguments = parser.parse_args()
    options = {"held_out": not arguments.tuning, "with_peers": not arguments.no_peers, "limit": arguments.limit}
    with tempfile.TemporaryDirectory() as directory:
        if arguments.only in (None, "reposts"):
            evaluate_reposts(
                arguments.data_directory, Path(directory, "reposts.db"), exhaustive=arguments.exhaustive, **options
            )
        if arguments.only in (None, "class"):
            evaluate_class_directory(arguments.data_directory, Path(directory))
        if arguments.only in (None, "reuse"):
            evaluate_reuse(arguments.data_directory, arguments.db or Path(directory, "reuse.db"), **options)


if __name__ == "__main__":
    main()
