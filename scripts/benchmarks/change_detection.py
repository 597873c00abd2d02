"""Measure whether `sync` distinguishes edits from placeholder pages, and its cost on many reposts of one story."""

import random
import re
import sys
import tempfile
from collections import Counter
from html import escape
from pathlib import Path

from arguments import create_parser
from data import read_records
from timing import measure_simindex

sys.path.insert(0, str(Path(__file__).parents[2]))
from simindex import Index, ReadOptions
from tests.support.http_server import MockHttpServer
from tests.support.samples import DATA_DIRECTORY, make_html, make_record, write_json_lines

PLACEHOLDERS_PATH = DATA_DIRECTORY / "placeholder-pages.txt"
"""One template per line: a title and paragraphs separated by " | ", with the fields {title} and {lead}."""


def split_sentences(text):
    return [sentence for sentence in re.split(r"(?<=[。！？])|(?<=[.!?])\s+", text) if sentence.strip()]


def render_page(title, text):
    return make_html(escape(title), *map(escape, text.splitlines()))


def generate_updates(article, unrelated_article, placeholder_template):
    """Return the HTML of each page that could replace `article`, by the kind of update."""
    title = article.get("title", "News")
    text = article["text"]
    midpoint = len(text) // 2
    new_paragraph = " ".join(split_sentences(unrelated_article["text"])[:3])
    lead = split_sentences(text)[0][: len(text) // 5]
    placeholder = placeholder_template.replace(" | ", "\n").format(title=title, lead=lead)
    placeholder_title, placeholder_text = placeholder.split("\n", 1)
    return {
        "correction": render_page(title, f"{text[:midpoint]} 2,700 {text[midpoint + 6 :]}"),
        "new paragraph": render_page(title, f"{new_paragraph}\n{text}"),
        "truncation to half": render_page(title, text[:midpoint]),
        "placeholder page": render_page(placeholder_title, placeholder_text),
    }


def measure_update_outcomes(articles, directory):
    """Print the outcomes of `sync` after each kind of update to all `articles`."""
    templates = PLACEHOLDERS_PATH.read_text().splitlines()
    updates = [
        generate_updates(article, articles[position - 1], templates[position % len(templates)])
        for position, article in enumerate(articles)
    ]
    for kind in updates[0]:
        with MockHttpServer() as server, Index(directory / f"{kind}.db") as index:
            for position, article in enumerate(articles):
                original_html = render_page(article.get("title", "News"), article["text"])
                server[f"/{position}"] = [original_html, updates[position][kind]]
                # One site per article, so that a placeholder is not detected by its repetition at several URLs.
                index.add(server.get_url(f"/{position}"), options=ReadOptions(site=str(position)))
            outcome_counts = Counter(outcome.code or outcome.status for outcome in index.sync(recheck=0).outcomes)
            print(f"{index.stats().pages} articles, {kind}: {dict(outcome_counts)}")


def benchmark_reposts(story, articles, repost_count, directory):
    """Compare `sync` with `add` plus `dupes`, on copies of `story` that each end with a sentence from `articles`."""
    rng = random.Random(repost_count)
    reposts = []
    for repost_number in range(repost_count):
        sentence = rng.choice(split_sentences(rng.choice(articles)["text"]))
        reposts.append(make_record(repost_number, f"{story}\n{sentence}", site=f"s{repost_number}.example"))
    source_path = write_json_lines(directory / f"{repost_count}.jsonl", *reposts)

    baseline_location = directory / f"{repost_count}-baseline.db"
    baseline_seconds = measure_simindex(baseline_location, "add", source_path).wall_seconds
    baseline_seconds += measure_simindex(baseline_location, "dupes").wall_seconds
    sync_location = directory / f"{repost_count}-sync.db"
    measure_simindex(sync_location, "watch", "add", source_path)
    with tempfile.TemporaryFile("w+") as report:
        sync_seconds = measure_simindex(sync_location, "sync", stdout=report).wall_seconds
        report.seek(0)
        line_count = len(report.readlines())
    print(
        f"{repost_count:,} reposts: add and dupes {baseline_seconds:.2f} s,"
        f" sync {sync_seconds:.2f} s ({sync_seconds / baseline_seconds:.2f}), {line_count} lines of output"
    )


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--articles", type=int, default=200, help="number of articles to update")
    parser.add_argument("--reposts", type=int, nargs="+", default=[400, 4000], help="numbers of reposts")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    article_paths = sorted(arguments.data_directory.glob("articles/*.jsonl.xz"))
    articles = []
    for path in article_paths:
        articles += rng.sample(read_records(path), arguments.articles // len(article_paths))
    median_length_text = sorted((article["text"] for article in articles), key=len)[len(articles) // 2]
    with tempfile.TemporaryDirectory() as directory:
        measure_update_outcomes(articles, Path(directory))
        for repost_count in arguments.reposts:
            benchmark_reposts(median_length_text, articles, repost_count, Path(directory))


if __name__ == "__main__":
    main()
