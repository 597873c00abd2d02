"""Run concurrent writers of overlapping pages and concurrent readers on one index.

Usage: python scripts/contention.py [--db LOCATION] [--seconds 60] [--each 4]

The writers add, update and remove the same few hundred pages. A reader must always find a page that no writer
modifies, and must never see a partially written page. The index must be empty at first, and pass `check` at the end.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from simindex import Index, StoreError
from tests.support.samples import generate_text, make_record

PAGE_COUNT = 300
TEXT_COUNT = 200
"""Less than PAGE_COUNT, so that the writers also contend for texts."""
WRITE_BATCH_SIZE = 20
REMOVE_PROBABILITY = 0.2
EXPORT_PROBABILITY = 0.1
UNMODIFIED_RECORD = make_record("anchor")


def choose_text(rng):
    return generate_text(rng.randrange(TEXT_COUNT), word_count=60)


def write_pages(index, rng):
    """Add or remove a random batch of pages."""
    pages = [
        make_record(page_number, choose_text(rng)) for page_number in rng.sample(range(PAGE_COUNT), WRITE_BATCH_SIZE)
    ]
    if rng.random() < REMOVE_PROBABILITY:
        index.remove([page["url"] for page in pages])
    else:
        assert all(outcome.status != "failed" for outcome in index.add(pages, jobs=1))


def read_pages(index, rng):
    """Assert that queries and exports return consistent results."""
    (result,) = index.query({"text": UNMODIFIED_RECORD["text"]})
    assert [hit.url for hit in result.hits] == [UNMODIFIED_RECORD["url"]]
    (result,) = index.query({"text": choose_text(rng)})
    assert all(hit.relation == "identical" for hit in result.hits)
    if rng.random() < EXPORT_PROBABILITY:
        assert all(page["text"] for page in index.export())


def run_worker(label, operation, location, duration_seconds, seed):
    """Repeat `operation` for `duration_seconds`, and at least once. Count successes under `label`, and each error."""
    rng = random.Random(seed)
    event_counts = Counter()
    with Index(location) as index:
        deadline = time.monotonic() + duration_seconds
        while not event_counts or time.monotonic() < deadline:
            try:
                operation(index, rng)
                event_counts[label] += 1
            except (StoreError, AssertionError) as error:
                event_counts[f"error: {operation.__name__}: {error!r}"] += 1
    return event_counts


def run_workers(location, duration_seconds, writer_count):
    """Run `writer_count` writers and as many readers. Return event counts, whose keys start with "error" for errors."""
    with Index(location) as index:
        if page_count := index.open(create=True).stats().pages:
            sys.exit(f"--db must be an empty index, but it has {page_count:,} pages")
        index.add(UNMODIFIED_RECORD)
    workers = [("writes", write_pages), ("reads", read_pages)] * writer_count
    with ProcessPoolExecutor(len(workers), get_context("spawn")) as pool:
        futures = [
            pool.submit(run_worker, label, operation, location, duration_seconds, seed)
            for seed, (label, operation) in enumerate(workers)
        ]
        event_counts = sum((future.result() for future in futures), Counter())
    with Index(location) as index:
        event_counts.update(f"error: {problem}" for problem in index.check(jobs=1).problems)
    return event_counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--db", help="location of an empty index (default: a temporary SQLite file)")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--each", dest="writer_count", type=int, default=4, help="number of writers, and of readers")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        event_counts = run_workers(arguments.db or f"{directory}/index.db", arguments.seconds, arguments.writer_count)
    for event, count in sorted(event_counts.items()):
        print(f"{count:7,}  {event}")
    error_count = sum(count for event, count in event_counts.items() if event.startswith("error"))
    print(f"{error_count:7,}  errors")
    sys.exit(1 if error_count else 0)


if __name__ == "__main__":
    main()
