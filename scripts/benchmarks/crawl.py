"""Compare the focused crawl with a breadth-first crawl.

A loopback site serves up to 2,000 real articles of mixed topics. Most links lead to an article of the same topic, and
have its first words as the anchor text. The topic model is trained on articles that are not on the site.
"""

import random
import sys
import tempfile
from collections import defaultdict
from html import escape
from pathlib import Path
from statistics import mean

from arguments import create_parser
from data import read_records

sys.path.insert(0, str(Path(__file__).parents[2]))
from simindex import CrawlOptions, Index
from tests.support.http_server import MockHttpServer

MAX_ARTICLE_COUNT = 2000
LINKS_PER_PAGE = 10
SAME_TOPIC_LINK_PROBABILITY = 0.7
HOME_PAGE_LINKS_PER_TOPIC = 3


def get_title(article):
    """Return the title of `article`, or else the start of its text."""
    if title := article.get("title"):
        return title
    words = article["text"].split()
    return " ".join(words[:10]) if words[0].isascii() else "".join(words)[:24]


def render_navigation(articles, target_ids):
    links = (f'<li><a href="/{target_id}">{escape(get_title(articles[target_id]))}</a>' for target_id in target_ids)
    return f"<nav><ul>{''.join(links)}</ul></nav>"


def build_site(articles, rng):
    """Return the HTML pages by path. Neither the paths nor the link order of the home page reveal a topic."""
    ids_by_label = defaultdict(list)
    for article_id, article in enumerate(articles):
        ids_by_label[article["label"]].append(article_id)
    home_page_ids = [article_id for ids in ids_by_label.values() for article_id in ids[:HOME_PAGE_LINKS_PER_TOPIC]]
    pages = {"/": render_navigation(articles, rng.sample(home_page_ids, len(home_page_ids)))}
    for article_id, article in enumerate(articles):
        target_ids = []
        for _ in range(LINKS_PER_PAGE):
            is_same_topic = rng.random() < SAME_TOPIC_LINK_PROBABILITY
            target_ids.append(rng.choice(ids_by_label[article["label"]] if is_same_topic else range(len(articles))))
        body = "".join(f"<p>{escape(line)}</p>" for line in article["text"].splitlines())
        pages[f"/{article_id}"] = (
            f"<meta charset=utf-8><title>{escape(get_title(article))}</title>"
            f"<article>{body}</article>{render_navigation(articles, target_ids)}"
        )
    return pages


def get_labels(articles, urls):
    """Return the label of the article at each of `urls`, skipping the URLs of other pages."""
    last_segments = (url.rpartition("/")[2] for url in urls)
    return [articles[int(segment)]["label"] for segment in last_segments if segment.isdigit()]


def crawl_site(index, site, articles, options):
    """Empty `index` and crawl `site`. Return the labels of the fetched articles, and of the stored ones."""
    site.requests.clear()
    index.remove([page.url for page in index.list()])
    index.crawl(site.get_url("/"), crawl=options)
    return get_labels(articles, site.requested_paths), get_labels(articles, (page.url for page in index.list()))


def report_focused_crawls(index, site, articles, options_by_label, option_name, baseline_count):
    """Crawl once per topic, and print the mean number of on-topic fetches relative to `baseline_count`."""
    on_topic_fetch_counts = []
    on_topic_stored_counts = []
    stored_counts = []
    for label, options in options_by_label.items():
        fetched_labels, stored_labels = crawl_site(index, site, articles, options)
        on_topic_fetch_counts.append(fetched_labels.count(label))
        on_topic_stored_counts.append(stored_labels.count(label))
        stored_counts.append(len(stored_labels))
    mean_count = mean(on_topic_fetch_counts)
    precision = mean(on_topic_stored_counts) / (mean(stored_counts) or 1)
    print(
        f"  {option_name:14} {mean_count:5.1f}  {mean_count / baseline_count:.1f} times"
        f" (minimum {min(on_topic_fetch_counts)}); stored {mean(stored_counts):.0f}, {precision:.0%} of them on-topic",
        flush=True,
    )


def benchmark_data_set(data_directory, name, seed, fetch_count):
    rng = random.Random(seed)
    all_articles = [
        article
        for split in ("train", "test")
        for article in read_records(data_directory / f"topics/{name}-{split}.jsonl.xz")
        if article["text"].strip()
    ]
    rng.shuffle(all_articles)
    site_size = min(MAX_ARTICLE_COUNT, len(all_articles) * 9 // 10)
    articles = all_articles[:site_size]
    training_articles = all_articles[site_size:]
    labels = sorted({article["label"] for article in articles})
    with (
        tempfile.TemporaryDirectory() as directory,
        Index(f"{directory}/index.db") as index,
        MockHttpServer(build_site(articles, rng)) as site,
    ):
        index.topics_train(training_articles)
        fetched_labels, _ = crawl_site(index, site, articles, CrawlOptions(max_pages=fetch_count))
        baseline_count = mean(map(fetched_labels.count, labels))
        print(f"{name}: {site_size} articles, {len(labels)} topics; mean on-topic pages in {fetch_count} fetches")
        print(f"  breadth-first  {baseline_count:5.1f}")

        topic_options = {label: CrawlOptions(max_pages=fetch_count, topic=label) for label in labels}
        report_focused_crawls(index, site, articles, topic_options, "--topic", baseline_count)

        like_options = {}
        for label_number, label in enumerate(labels):
            example = next(article for article in training_articles if article["label"] == label)
            example_path = Path(directory, f"{label_number}.txt")
            example_path.write_text(example["text"], encoding="utf-8")
            like_options[label] = CrawlOptions(max_pages=fetch_count, like=str(example_path))
        report_focused_crawls(index, site, articles, like_options, "--like", baseline_count)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=["sogou", "bbc"], help="data sets in DATA/topics")
    parser.add_argument("--fetches", type=int, default=200, help="number of pages to fetch in each crawl")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.sets:
        benchmark_data_set(arguments.data_directory, name, arguments.seed, arguments.fetches)


if __name__ == "__main__":
    main()
