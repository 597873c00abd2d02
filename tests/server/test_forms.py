"""Tests of the find, compare and search forms and their results, over HTTP without a browser."""

import re

import pytest

from simindex import Index
from tests.server.helpers import download_csv_rows
from tests.support.app_server import CHINESE_NEWS_TEXT, FERRY_URL, REPOST_URL, SAMPLE_RECORDS, STORY_TEXT, serve_index
from tests.support.http_server import MockHttpServer, MockResponse
from tests.support.samples import DATA_DIRECTORY, generate_text, make_html, replace_random_words

FERRY_RECORD, REPOST_RECORD = SAMPLE_RECORDS[:2]
STORY_HTML = make_html("Ferry", STORY_TEXT)
STORY_WORD = STORY_TEXT.split()[3]
DOCUMENT_PATHS = sorted(path for path in (DATA_DIRECTORY / "saved").iterdir() if ".columns" not in path.name)
TRUNCATION_MESSAGE = "The rest was not read"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    index_path = tmp_path_factory.mktemp("forms") / "index.db"
    html_paths = [path for path in DOCUMENT_PATHS if path.suffix == ".html"]
    pages = [*SAMPLE_RECORDS, {"id": "稿 17", "text": CHINESE_NEWS_TEXT}, *html_paths]
    with serve_index(index_path, pages, allowed_hosts=("127.0.0.1",)) as client:
        client.follow_redirects = True
        yield client


def get_find_result(client, key):
    return client.get("/", params={"q": key}).text


def strip_tags(html):
    return re.sub("<.*?>", "", html)


@pytest.mark.parametrize(
    ("user_input", "expected_key"),
    [
        pytest.param("稿 17", "稿 17", id="record-id"),
        pytest.param("www.News.example/ferry", FERRY_URL, id="url-variant"),
        pytest.param(f"看 {FERRY_URL}", FERRY_URL, id="url-with-caption"),
    ],
)
def test_find_resolves_input_to_stored_key(client, user_input, expected_key):
    response = client.post("/", data={"page": user_input})

    assert response.url.params["q"] == expected_key


def test_find_without_url_scheme_falls_back_to_http(client, http_server):
    http_server["/a"] = STORY_HTML

    response = client.post("/", data={"page": f"{http_server.netloc}/a"})

    assert "found in 2 pages" in response.text


def test_find_with_multiple_urls_queries_each(client):
    with MockHttpServer({"/a": STORY_HTML, "/b": MockResponse(status=403)}) as http_server:
        story_url = http_server.get_url("/a")
        forbidden_url = http_server.get_url("/b")
        response = client.post("/", data={"page": f"{story_url} {forbidden_url}"})

    assert [(row["query"], row["relation"]) for row in download_csv_rows(client, response)] == [
        (story_url, "identical"),
        (story_url, "near-duplicate"),
        (forbidden_url, "http-status"),
    ]
    first_result_url = re.search(r'<h2><a href="(.*?)"', response.text)[1]
    assert "found in 2 pages" in client.get(first_result_url).text


def test_find_accepts_every_file_format(client, tmp_path):
    import pandas

    parquet_path = tmp_path / "rows.parquet"
    pandas.DataFrame({"text": [STORY_TEXT, CHINESE_NEWS_TEXT]}).to_parquet(parquet_path)
    csv_path = tmp_path / "rows.csv"
    single_line_story = STORY_TEXT.replace("\n", " ")
    csv_path.write_text(f"标题,正文\n古镇,{CHINESE_NEWS_TEXT}\n渡轮,{single_line_story}\n", encoding="gbk")
    url_list_path = tmp_path / "list.txt"
    url_list_path.write_text(f"{FERRY_URL}\n{REPOST_URL}\n")
    paths = [*DOCUMENT_PATHS, parquet_path, csv_path, url_list_path]
    two_page_file_stems = {"articles", "rows", "list"}
    expected_page_count = sum(2 if path.stem in two_page_file_stems else 1 for path in paths)

    response = client.post("/", files=[("page_file", (path.name, path.read_bytes())) for path in paths])

    assert f"The copies of {expected_page_count} pages" in response.text
    assert {row["relation"] for row in download_csv_rows(client, response)} <= {"identical", "near-duplicate"}


def test_find_truncates_upload_at_1000_pages(client):
    json_lines = "".join(f'{{"text": "Row number {row_index}"}}\n' for row_index in range(1001))

    response = client.post("/", files={"page_file": ("rows.jsonl", json_lines)})

    assert TRUNCATION_MESSAGE in response.text


def test_find_truncates_url_list_at_20_urls(client, http_server):
    http_server["*"] = STORY_HTML
    urls = [http_server.get_url(f"/{url_index}") for url_index in range(25)]

    response = client.post("/", data={"page": " ".join(urls)})

    assert TRUNCATION_MESSAGE in response.text
    assert len(http_server.requested_paths) == 20


def test_find_shows_rewrite_as_aligned_sentences(client):
    rewritten_text = replace_random_words(STORY_TEXT, "reworded", ratio=0.45)

    response = client.post("/", data={"page": rewritten_text})

    rows = re.findall(r'<tr><td dir="auto">(.*?)</td><td dir="auto">(.*?)</td>', response.text)
    assert len(rows) > 10
    query_sentence, stored_sentence = map(strip_tags, rows[0])
    assert query_sentence != stored_sentence
    assert stored_sentence in STORY_TEXT


@pytest.mark.parametrize(
    ("key", "expected_message"),
    [
        pytest.param(FERRY_URL, "Your page had it first: 2024-01-05", id="query-is-oldest"),
        pytest.param(REPOST_URL, "news.example had it first: 2024-01-05", id="match-is-oldest"),
    ],
)
def test_find_reports_oldest_page(client, key, expected_message):
    assert expected_message in get_find_result(client, key)


def test_find_reports_tie_for_oldest_only_across_sites(tmp_path):
    index_path = tmp_path / "index.db"
    same_site_copy = FERRY_RECORD | {"url": f"{FERRY_URL}/print"}
    other_site_copy = FERRY_RECORD | {"url": "https://wire.example/ferry"}
    with serve_index(index_path, [*SAMPLE_RECORDS, same_site_copy]) as client, Index(index_path) as index:
        assert "news.example had it first: 2024-01-05" in get_find_result(client, FERRY_URL)
        assert "news.example had it first: 2024-01-05" in get_find_result(client, REPOST_URL)

        index.add(other_site_copy)

        assert "not known who had it first" in get_find_result(client, FERRY_URL)
        assert "not known who had it first" in get_find_result(client, other_site_copy["url"])


def test_compare_accepts_both_urls_in_first_field(client):
    response = client.post("/compare", data={"a": f"{FERRY_URL}\n{REPOST_URL}", "b": ""})

    assert response.url.params["a"] == FERRY_URL
    assert response.url.params["b"] == REPOST_URL


def test_compare_permalink_reports_pruned_text(tmp_path):
    index_path = tmp_path / "index.db"
    with serve_index(index_path) as client, Index(index_path) as index:
        permalink = client.get("/compare", params={"a": FERRY_URL, "b": REPOST_URL}).headers["Location"]
        assert "was updated" not in client.get(permalink).text

        index.add(REPOST_RECORD | {"text": STORY_TEXT})
        index.prune(keep=0)

        assert "Page B was updated after this link was made, and its earlier text is not" in client.get(permalink).text


def test_search_collapses_copies(client):
    response = client.get("/search", params={"q": STORY_WORD})

    assert "1 more result has the same text" in response.text
    first_row = download_csv_rows(client, response)[0]
    assert first_row["url"] == FERRY_URL
    assert first_row["copies"] == REPOST_URL


def test_search_normalizes_site_filter(client):
    response = client.get("/search", params={"q": STORY_WORD, "site": " https://WWW.Blog.example/ "})

    assert [row["url"] for row in download_csv_rows(client, response)] == [REPOST_URL]


def test_search_reports_unknown_site(client):
    response = client.get("/search", params={"q": STORY_WORD, "site": "blgo.example"})

    assert "no page from this site" in response.text


def test_search_accepts_long_query_and_keeps_input(client):
    long_query = generate_text("long", 600)

    response = client.get("/search", params={"q": long_query})

    assert response.status_code == 200
    assert long_query in response.text


def test_search_marks_gone_page(tmp_path):
    index_path = tmp_path / "index.db"
    with MockHttpServer({"/a": [STORY_HTML, MockResponse(status=404)]}) as http_server, Index(index_path) as index:
        index.add(http_server.get_url("/a"))
        index.sync(recheck=0, jobs=1)

    with serve_index(index_path, pages=[]) as client:
        assert "gone from its site" in client.get("/search?q=Ferry").text
