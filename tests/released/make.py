"""Create the sample indexes of the newest release: PYTHONPATH=CHECKOUT python make.py OUTPUT_DIRECTORY

CHECKOUT is the release's own code. OUTPUT_DIRECTORY gets a SQLite file, a PostgreSQL dump, what the release read from
each as JSON, and an export of the SQLite index. The script fails if a table in use has no rows.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import sqlalchemy

sys.path.insert(0, str(Path(__file__).parents[2]))
import simindex
from simindex import CrawlOptions, Index, ReadOptions
from tests.support.http_server import MockHttpServer, MockResponse, make_redirect, make_sitemap
from tests.support.postgres_server import PostgresServer, find_postgres_bin_directory
from tests.support.samples import generate_chinese_text, generate_text, make_html, make_record, replace_random_words

# The samples of earlier releases depend on these values and on `build_responses`: add to them, and change none.
WATCHED_DIRECTORY = Path("/tmp/saved-pages")
MILL_URL, ORCHARD_URL, SHOP_URL = "http://mill.example", "http://orchard.example", "http://shop.example"
ORIGINAL_SITE_URL, COPY_SITE_URL = "http://gazette.example", "http://scraper.example"
TRADITIONAL_CHINESE_TEXT = (
    "河邊那座空了二十年的糧倉，上個月改成了鎮裡的第一座圖書館。"
    "施工隊保留了原來的木樑和青磚，只在朝南的牆上開了三扇大窗。"
)
NEVER_DUE_SECONDS = 10**10
"""A recheck interval so long that no stored page is due."""
QUERIES = [
    {"text": replace_random_words(generate_text("flour"), 1, 0.05)},
    {"text": TRADITIONAL_CHINESE_TEXT},
    {"text": generate_chinese_text("tea")},
]
QUEUED_COPY_URL = "https://digest.example/story"
"""The page in the case queue: a copy of story 6 that has no case yet."""

START_TIMESTAMP = datetime(2025, 3, 1, tzinfo=UTC).timestamp()
"""In the past, so that every retry delay in a sample has expired when the tests run."""


def generate_story(story_number):
    """Return the four paragraphs of an original page."""
    return [generate_text(("story", story_number, paragraph_index), 60) for paragraph_index in range(4)]


def build_responses():
    """Return the mock proxy's responses by absolute URL."""
    responses = {
        f"{MILL_URL}/sitemap.xml": make_sitemap(
            (f"{MILL_URL}/flour", "2024-03-01"), *(f"{MILL_URL}/{name}" for name in ("old", "menu", "down"))
        ),
        f"{MILL_URL}/flour": MockResponse(make_html("Flour", generate_text("flour")), headers={"ETag": '"1"'}),
        f"{MILL_URL}/old": make_redirect(f"{MILL_URL}/new", 301),
        f"{MILL_URL}/new": make_html("Wheel", generate_text("wheel")),
        f"{MILL_URL}/menu": "<p>Home</p>",
        f"{MILL_URL}/down": MockResponse(status=403),
        f"{MILL_URL}/sold": [make_html("Sold", generate_text("sold")), MockResponse(status=410)],
    }
    for page_number in range(16):
        next_link = f"<nav><a href='/{page_number + 1}'>Next</a></nav>"
        responses[f"{ORCHARD_URL}/{page_number}"] = (
            make_html(f"Tree {page_number}", generate_text(page_number, 60)) + next_link
        )
    return responses | build_shop_responses() | build_case_responses()


def build_shop_responses():
    """Return a site with each kind of directive, and one page that repeats under a query string."""
    links = "".join(f"<a href='/{path}'>Item</a>" for path in ("kettle", "kettle?ref=home", "print", "draft"))
    kettle_page = make_html("Kettle", generate_text("kettle"))

    def insert_into_head(markup):
        return kettle_page.replace("<title>", f"{markup}<title>")

    return {
        f"{SHOP_URL}/": make_html("Shop", generate_text("shop", 60)) + f"<nav>{links}</nav>",
        f"{SHOP_URL}/kettle": insert_into_head(f"<link rel=alternate hreflang=zh href='{SHOP_URL}/zh/kettle'>"),
        f"{SHOP_URL}/kettle?ref=home": insert_into_head(f"<link rel=canonical href='{SHOP_URL}/kettle'>"),
        f"{SHOP_URL}/print": insert_into_head(f"<link rel=canonical href='{SHOP_URL}/kettle'>"),
        f"{SHOP_URL}/draft": MockResponse(
            kettle_page, headers={"X-Robots-Tag": "noindex", "Last-Modified": "Mon, 03 Feb 2025 10:00:00 GMT"}
        ),
    }


def build_story_page(story_number, *paragraphs, date="2025-02-10"):
    page = make_html(f"Story {story_number}", *paragraphs)
    return page.replace("<title>", f"<meta property='article:published_time' content='{date}'><title>")


def build_case_responses():
    """Return seven originals and copies of six. A list has a copy's response to each successive request."""
    stories = [generate_story(story_number) for story_number in range(7)]
    originals = [build_story_page(number, *story, date="2025-02-01") for number, story in enumerate(stories)]
    copies = [build_story_page(number, *story) for number, story in enumerate(stories)]
    linked_copy = build_story_page(1, *stories[1], f"Source: <a href='{ORIGINAL_SITE_URL}/1'>The Gazette</a>")
    edited_paragraphs = [replace_random_words(paragraph, 1, 0.03) for paragraph in stories[5]]
    copy_responses = [
        build_story_page(0, *stories[0], "来源：山乡日报", date="2025-01-15"),
        [copies[1], linked_copy],
        [copies[2], MockResponse(status=410)],
        [build_story_page(3, *stories[3][:2]), copies[3]],
        [copies[4], MockResponse(status=410), copies[4]],
        [
            build_story_page(5, *edited_paragraphs),
            build_story_page(5, *edited_paragraphs, generate_text("comment", 20)),
        ],
    ]
    return {
        **{f"{ORIGINAL_SITE_URL}/{number}": response for number, response in enumerate(originals)},
        **{f"{COPY_SITE_URL}/{number}": response for number, response in enumerate(copy_responses)},
    }


@contextmanager
def serve_mock_proxy():
    """Route every request to a loopback proxy, so that stored URLs have no port and no host name is resolved."""
    with (
        MockHttpServer(build_responses()) as proxy,
        patch.dict(os.environ, {"http_proxy": proxy.get_url(""), "no_proxy": ""}),
        patch("simindex.fetching.ssrf_guard.resolve_host", lambda host: ["127.0.0.1"]),
    ):
        yield proxy


@contextmanager
def mock_clock():
    """Start `time.time` at START_TIMESTAMP, and yield a function that advances it by one day."""
    real_time = time.time
    offset_seconds = START_TIMESTAMP - real_time()

    def advance_clock():
        nonlocal offset_seconds
        offset_seconds += 24 * 3600

    with patch("time.time", lambda: real_time() + offset_seconds):
        yield advance_clock


def add_pages(index, advance_clock):
    footer = generate_text("footer", 40)
    index.add(make_record(number, f"{generate_text(('brief', number), 40)}\n{footer}") for number in range(24))
    index.add({"id": 7, "text": TRADITIONAL_CHINESE_TEXT, "desk": "local", "date": "2024-03-25T10:00:00+08:00"})
    index.add({"text": generate_chinese_text("tea")})
    index.add(make_record("flour", generate_text("flour"), site="copier.example", date="2024-04-01"))
    index.topics_train(
        [{"text": generate_text("flour"), "label": "milling"}, {"text": TRADITIONAL_CHINESE_TEXT, "label": "文化"}]
    )
    index.add(f"{MILL_URL}/sold", options=ReadOptions(untrusted=True, allowed_hosts=("mill.example",)))
    index.crawl(f"{SHOP_URL}/", options=ReadOptions(host_concurrency=1))
    for version in 1, 2, 3:
        text = f"{generate_text('timetable', 100)}\n{generate_text(('update', version), 20)}"
        index.add(make_record("timetable", text, site="ferry.example", title=f"Timetable {version}", date="2025-01-20"))
        advance_clock()


def add_watches(index):
    """Add a watch of each kind, and run a sync that reports a full copy and a partial copy."""
    index.watch(f"{MILL_URL}/sitemap.xml", recheck=3600, options=ReadOptions(retries=0, exclude=("*/tag/*",)))
    index.watch(WATCHED_DIRECTORY, options=ReadOptions(site="saved", exclude=("*.list",)))
    index.watch(f"{ORCHARD_URL}/0", crawl=CrawlOptions(max_pages=3))
    (WATCHED_DIRECTORY / "urls.list").write_text(f"{MILL_URL}/new\n")
    index.watch(simindex.UrlList(WATCHED_DIRECTORY / "urls.list"))
    (WATCHED_DIRECTORY / "quay.html").write_text(make_html("Quay", generate_text("quay")))
    (WATCHED_DIRECTORY / "quay.txt").write_text(generate_text("quay"))
    (WATCHED_DIRECTORY / "excerpt.txt").write_text(generate_text("flour", 80))
    index.sync(recheck=0)


def add_cases(index, advance_clock):
    """Open cases with every status, and leave the last event of one unreported."""
    index.sites_mark("gazette.example", "own", names=["The Gazette", "山乡日报"])
    index.add(f"{ORIGINAL_SITE_URL}/{number}" for number in range(7))
    advance_clock()
    index.add(f"{COPY_SITE_URL}/{number}" for number in range(6))
    # Licensing a site hides its case, which keeps its review.
    index.add(make_record("syndicated", "\n".join(generate_story(0)), site="partner.example"))
    case_ids = {case.copy: case.id for case in index.cases()}
    index.cases_mark(case_ids["https://partner.example/syndicated"], "confirmed", note="Licence requested")
    index.sites_mark("partner.example", "licensed", names=["Partner Weekly"])
    index.cases_mark([case_ids[f"{COPY_SITE_URL}/{number}"] for number in (0, 2)], "confirmed", note="已去信 (by mail)")
    index.cases_mark(case_ids[f"{COPY_SITE_URL}/5"], "dismissed", note="They asked first")
    advance_clock()
    index.sync(recheck=0)
    advance_clock()
    index.add(f"{COPY_SITE_URL}/4")


def fill_report_queue(index):
    """Stop a sync before its report. It queues pages only while no site has the role `own`."""
    index.sites_mark("gazette.example", "other")
    (WATCHED_DIRECTORY / "wheel.txt").write_text(generate_text("wheel"))
    # The copies of these two were reported already, and must not be reported again.
    (WATCHED_DIRECTORY / "quay.txt").write_text(f"{generate_text('quay')} {generate_text('appendix', 10)}")
    (WATCHED_DIRECTORY / "excerpt.txt").write_text(generate_text("flour", 90))
    pending_urls = {(WATCHED_DIRECTORY / f"{name}.txt").as_uri() for name in ("wheel", "quay", "excerpt")}
    with closing(index.sync_iter(recheck=NEVER_DUE_SECONDS)) as results:
        while pending_urls:
            pending_urls.discard(next(results).url)
    index.sites_mark("gazette.example", "own")


def fill_case_queue(index):
    """Stop an add after it has stored a copy, and before it opens the case."""
    with closing(index.add_iter({"url": QUEUED_COPY_URL, "text": "\n".join(generate_story(6))})) as results:
        next(results)


def read_contents(index):
    """Return all that the public API reads from `index`, as JSON values. Bytes are in hexadecimal."""
    urls = [page.url for page in index.list()]
    cases = index.cases(all=True)
    contents = {
        "pages": [asdict(index.show(url)) for url in urls],
        "versions": [
            asdict(version) | {"text": index.show(url, version=version.version).text}
            for url in urls
            for version in index.versions(url)
        ],
        "watches": list(map(asdict, index.watches())),
        "topics": index.topics_export(),
        "failures": list(map(asdict, index.failures())),
        "runs": list(map(asdict, index.runs())),
        "growth": index.growth(),
        "sites": list(map(asdict, index.sites())),
        "cases": list(map(asdict, cases)),
        "evidence": [asdict(index.cases_evidence(case.id)) for case in cases],
        # The calls from here on recompute the fingerprints if their version has changed.
        "hits": [list(map(asdict, answer.hits)) for answer in index.query(QUERIES)],
        "groups": [asdict(group) for group in sorted(index.dupes(jobs=1), key=lambda group: group.pages)],
        "search": [hit.url for hit in index.search("图书馆")],
    }
    return json.loads(json.dumps(contents, default=bytes.hex))


def require_rows_in_every_table(database_url):
    engine = sqlalchemy.create_engine(database_url, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        # SQLite's FTS5 table cannot be scanned, so its shadow tables are counted. PostgreSQL has no bucket buffering.
        table_names = set(sqlalchemy.inspect(connection).get_table_names())
        table_names -= {"fulltext" if engine.name == "sqlite" else "bucket_buffer"}
        row_counts = {
            name: connection.exec_driver_sql(f'SELECT count(*) FROM "{name}"').scalar() for name in sorted(table_names)
        }
    print(f"{engine.name} row counts: {row_counts}")
    if empty_tables := [name for name, row_count in row_counts.items() if not row_count]:
        raise SystemExit(f"{engine.name} tables without rows: {', '.join(empty_tables)}")


def create_sample_index(location):
    """Populate the index at `location`, and return its contents as JSON."""
    WATCHED_DIRECTORY.mkdir()
    try:
        # The lower limit moves some buckets from the buffer table to the main table.
        with (
            serve_mock_proxy(),
            mock_clock() as advance_clock,
            patch("simindex.storage.lsh_index.BUCKET_BUFFER_ROW_COUNT", 1000),
            Index(location) as index,
        ):
            add_pages(index, advance_clock)
            add_watches(index)
            add_cases(index, advance_clock)
            advance_clock()
            fill_report_queue(index)
            fill_case_queue(index)
            return json.dumps(read_contents(index), ensure_ascii=False).encode()
    finally:
        shutil.rmtree(WATCHED_DIRECTORY)


def main(output_directory):
    print(f"using the code in {Path(simindex.__file__).parent}")
    output_directory.mkdir(exist_ok=True)
    sqlite_path = output_directory / "index.db"
    try:
        files = {"sqlite.json": create_sample_index(sqlite_path), "sqlite.db": sqlite_path.read_bytes()}
        require_rows_in_every_table(f"sqlite:///{sqlite_path}")
        # -P keeps the working directory from shadowing CHECKOUT.
        export_command = [sys.executable, "-P", "-m", "simindex", "export", "--db", sqlite_path]
        files["export.jsonl"] = subprocess.check_output(export_command)
    finally:
        for path in output_directory.glob("index.db*"):
            path.unlink()
    with PostgresServer() as server, server.create_database() as database_url:
        files["postgres.json"] = create_sample_index(database_url)
        require_rows_in_every_table(database_url.replace("postgresql:", "postgresql+psycopg:"))
        files["postgres.sql"] = subprocess.check_output(
            [find_postgres_bin_directory() / "pg_dump", "--no-owner", database_url]
        )
    for name, content in files.items():
        (output_directory / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
