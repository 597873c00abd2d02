"""Which content may replace a stored text: edits may, but not placeholder pages, redirects or truncated captures."""

import json

import pytest

from simindex import ReadOptions
from tests.indexing.helpers import get_codes, get_page_name, get_statuses
from tests.support.http_server import MockResponse, make_redirect
from tests.support.samples import (
    DATA_DIRECTORY,
    generate_chinese_text,
    generate_text,
    make_html,
    make_record,
    replace_random_words,
)

FAST_READ_OPTIONS = ReadOptions(retries=0, host_rate=1000)
PLACEHOLDER_TEMPLATES = [
    line.split(" | ") for line in (DATA_DIRECTORY / "placeholder-pages.txt").read_text().splitlines()
]
"""The title and paragraphs of each placeholder page. They may contain the fields {title} and {lead}."""


def generate_article_text(seed):
    return generate_text(seed, 400)


def make_article(seed, word_count=400):
    return make_html(f"Story {seed}", generate_text(seed, word_count))


def recheck_pages(index, **options):
    """Sync with every page due, and return the status and code of each reported page by its name."""
    outcomes = index.sync(recheck=0, **options).outcomes
    return {get_page_name(outcome.url): (outcome.status, outcome.code) for outcome in outcomes}


def write_warc(path, url, date, body, *, is_truncated=False):
    """Write a WARC file with one response record."""
    http_response = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n{body}"
    header_lines = [
        "WARC/1.0",
        "WARC-Type: response",
        f"WARC-Target-URI: {url}",
        *(["WARC-Truncated: length"] if is_truncated else []),
        f"WARC-Date: {date}T00:00:00Z",
        "Content-Type: application/http; msgtype=response",
        f"Content-Length: {len(http_response)}",
    ]
    header = "\r\n".join(header_lines)
    path.write_bytes(f"{header}\r\n\r\n{http_response}\r\n\r\n".encode())
    return path


@pytest.mark.parametrize(
    "edit_text",
    [
        pytest.param(lambda text: replace_random_words(text, 1, 0.02), id="corrected"),
        pytest.param(lambda text: f"{generate_text('update', 60)} {text}", id="extended"),
        pytest.param(lambda text: text[: len(text) // 2], id="first-half"),
        pytest.param(lambda text: text[len(text) // 2 :], id="second-half"),
    ],
)
@pytest.mark.parametrize("word_count", [60, 600])
def test_edit_replaces_stored_text(sqlite_index, http_server, edit_text, word_count):
    url = http_server.get_url("/a")
    original_text = generate_text(1, word_count)
    edited_text = edit_text(original_text)
    http_server["/a"] = [make_html("Ferry", original_text), make_html("Ferry, corrected", edited_text)]
    sqlite_index.add(url)

    assert recheck_pages(sqlite_index) == {"a": ("updated", None)}
    assert sqlite_index.show(url).text == edited_text.strip()


@pytest.mark.parametrize("text", [generate_text(1, 400), generate_chinese_text(1, 700)], ids=["latin", "chinese"])
def test_placeholder_does_not_replace_article(sqlite_index, http_server, text):
    title, lead = "The night ferry", text[: len(text) // 8]
    templates_by_path = {f"/{number}": template for number, template in enumerate(PLACEHOLDER_TEMPLATES)}
    for path in templates_by_path:
        http_server[path] = make_html(title, text)
        # With one site per page, only the comparison with the stored text can detect a placeholder.
        sqlite_index.add(http_server.get_url(path), options=ReadOptions(site=path, host_rate=1000))
    for path, template in templates_by_path.items():
        http_server[path] = make_html(*(part.format(title=title, lead=lead) for part in template))

    results = recheck_pages(sqlite_index)

    undetected_templates = [
        templates_by_path[f"/{name}"] for name, (status, _) in results.items() if status != "failed"
    ]
    assert undetected_templates == []
    assert len(results) == 30
    assert len(sqlite_index.failures()) == 30
    assert {page["text"] for page in sqlite_index.export()} == {text}


def test_placeholder_is_detected_by_long_text_repeated_at_several_urls(index, http_server):
    for number in range(4):
        http_server[f"/{number}"] = make_article(number)
    index.add([http_server.get_url(path) for path in http_server], options=FAST_READ_OPTIONS)
    parked_text = generate_text("parked", 500)
    for number in range(3):
        http_server[f"/{number}"] = make_html("Parked", f"You asked for page {number}. {parked_text}")
    http_server["/3"] = make_article("another")

    assert recheck_pages(index) == {
        "0": ("failed", "stand-in"),
        "1": ("failed", "stand-in"),
        "2": ("failed", "stand-in"),
        "3": ("updated", "replaced"),
    }
    assert index.show(http_server.get_url("/0")).text == generate_article_text(0)


def test_placeholder_served_for_a_month_marks_page_as_gone(index, http_server, advance_clock):
    url = http_server.get_url("/a")
    http_server["/a"] = [make_article(1), make_html(*PLACEHOLDER_TEMPLATES[0])]
    index.add(url)

    for elapsed_days, expected_status in (0, "failed"), (20, "failed"), (12, "gone"):
        advance_clock(elapsed_days)
        assert recheck_pages(index) == {"a": (expected_status, "stand-in")}
    assert recheck_pages(index) == {}
    assert index.show(url).text == generate_article_text(1)
    assert index.show(url).gone

    http_server["/a"] = make_article(1)
    recheck_pages(index)
    assert index.show(url).gone is None


def test_replace_option_overrides_placeholder_detection(index, http_server):
    url = http_server.get_url("/a")
    http_server["/a"] = [make_article(1), make_html("Retracted", generate_text(2, 30))]
    index.add(url)

    assert get_codes(index.add(url)) == ["stand-in"]
    assert get_statuses(index.add(url, replace=True)) == ["updated"]
    assert index.show(url, version=1).text == generate_article_text(1)


def test_older_page_replaced_by_copy_is_not_group_representative(run_cli, http_server, advance_clock):
    copier_url, author_url = http_server.get_url("/copier"), http_server.get_url("/author")
    http_server.update({"/copier": make_article(1), "/author": make_article(2)})
    run_cli("add", copier_url)
    advance_clock(10)
    run_cli("add", author_url)
    advance_clock(10)
    http_server["/copier"] = make_article(2)

    assert "/copier: its text is now a mostly different one" in run_cli("sync").stdout
    (group,) = run_cli("dupes", "--json").rows
    assert group["pages"] == [author_url, copier_url]


@pytest.mark.parametrize("target_path", ["/", "/latest"])
def test_temporary_redirect_keeps_stored_pages(index, http_server, target_path):
    articles = {"/1": make_article(1), "/2": make_article(2)}
    urls = [http_server.get_url(path) for path in articles]
    http_server.update(articles)
    index.add(urls, options=FAST_READ_OPTIONS)

    redirect = make_redirect(target_path)
    http_server.update({"/1": redirect, "/2": redirect, target_path: make_article(2)})
    recheck_pages(index)
    assert sorted(page.url for page in index.list() if not page.gone) == urls

    http_server.update(articles)
    recheck_pages(index)
    assert [index.show(url).text for url in urls] == [generate_article_text(1), generate_article_text(2)]
    assert index.failures() == []


def test_page_stored_with_credentials_is_not_fetched_without_them(index, http_server):
    url = http_server.get_url("/a")
    http_server["/a"] = lambda request: make_article(1, word_count=400 if request.headers["Cookie"] else 250)
    index.add(url, options=ReadOptions(headers=(("Cookie", "member"),)))
    http_server.requests.clear()

    assert recheck_pages(index) == {"a": ("skipped", "needs-credentials")}
    assert http_server.requested_paths == []
    assert get_codes(index.add(url)) == ["needs-credentials"]

    assert recheck_pages(index, headers={http_server.netloc: {"Cookie": "member"}}) == {}
    assert index.show(url).text == generate_article_text(1)


def test_recheck_response_cannot_overwrite_page_at_another_url(index, http_server):
    index.add(make_record("victim", generate_text(1)))
    forged_record = json.dumps(make_record("victim", generate_text(3)))
    http_server["/a"] = [make_article(2), MockResponse(forged_record, headers={"Content-Type": "text/plain"})]
    index.add(http_server.get_url("/a"))

    status, _ = recheck_pages(index)["a"]

    assert status != "updated"
    assert {page["text"] for page in index.export()} == {generate_text(1), generate_article_text(2)}


@pytest.mark.parametrize("order", [("complete", "truncated"), ("truncated", "complete")], ids="-then-".join)
def test_truncated_capture_does_not_replace_older_complete_capture(index, tmp_path, order):
    url = "https://news.example/a"
    write_warc(tmp_path / "complete.warc", url, "2024-03-01", make_article(1))
    write_warc(tmp_path / "truncated.warc", url, "2024-03-02", make_article(1)[:2000], is_truncated=True)

    for name in order:
        index.add(tmp_path / f"{name}.warc")

    assert index.show(url).text == generate_article_text(1)
