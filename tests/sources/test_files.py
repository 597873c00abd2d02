"""Tests for reading files, directories and standard input."""

import gzip
import io
import os
import pickle
import subprocess
import sys

import pytest

from simindex.errors import PageError
from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.models.status import Tally
from simindex.sources.files import load_page_content
from simindex.sources.reader import SourceReader, read_sources
from tests.support.http_server import make_sitemap

PAGE_HTML = "<html><p>The mill turns again.</p></html>"
PNG_BYTES = b"\x89PNG\r\n\x1a\n" + bytes(50)
IMPORTED_MODULES_SCRIPT = """
import sys
from simindex import ReadOptions
from simindex.sources.reader import read_sources

list(read_sources(sys.argv[1:], ReadOptions()))
print({"httpx", "asyncio", "fastwarc", "feedparser", "lxml", "playwright"} & set(sys.modules))
"""


@pytest.fixture
def page_path(tmp_path):
    write_files(tmp_path, {"a.html": PAGE_HTML})
    return tmp_path / "a.html"


@pytest.fixture
def misnamed_records_path(tmp_path):
    """A JSON Lines file with the extension .txt."""
    write_files(tmp_path, {"data.txt": '{"id": "a", "text": "one"}\n'})
    return tmp_path / "data.txt"


def write_files(directory, contents_by_path):
    for relative_path, content in contents_by_path.items():
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def read_all(*sources, **options):
    return list(read_sources(sources, ReadOptions(**options)))


def read_relative_urls(directory, **options):
    """Return the URLs of the results of `directory`. File URLs are relative to it."""
    results = read_all(directory, **options)
    return [result.url.removeprefix(f"{directory.as_uri()}/") for result in results if not isinstance(result, Tally)]


def test_directory_yields_only_pages_in_path_order(tmp_path):
    page_files = {
        "a.html": PAGE_HTML,
        "b/index.php": PAGE_HTML,
        "b/notes": "Plain words",
        "c.TXT": "x",
        "d_files/e.htm": PAGE_HTML,
    }
    ignored_files = {
        "a_files/frame.html": PAGE_HTML,  # An asset that a browser saved with a.html.
        ".git/x.html": PAGE_HTML,
        "s.css?v=2": "p{}",
        "logo": PNG_BYTES,
        "p.json": '{"a":1}',
    }
    write_files(tmp_path, page_files | ignored_files)
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.html")

    assert read_relative_urls(tmp_path) == list(page_files)
    sites = {result.site for result in read_all(tmp_path) if isinstance(result, RawPage)}
    assert sites == {str(tmp_path)}


def test_directory_skips_sitemaps_without_fetching(tmp_path, http_server):
    write_files(tmp_path, {"sitemap.xml": make_sitemap(http_server.get_url()), "sitemap.txt": http_server.get_url()})

    results = read_all(tmp_path)

    assert [result.status for result in results] == ["skipped", "skipped"]
    assert http_server.requests == []


@pytest.mark.parametrize("to_source", [lambda path: path, str, lambda path: path.as_uri()], ids=["path", "str", "url"])
def test_file_content_is_loaded_lazily(page_path, to_source):
    [page] = read_all(to_source(page_path))

    assert page.url == page_path.as_uri()
    assert page.content == page_path
    assert page.content_kind == "html"
    assert page.site is None
    assert load_page_content(page) == PAGE_HTML.encode()


def test_file_deleted_before_loading_raises_page_error(page_path):
    [page] = read_all(page_path.as_uri())
    page_path.unlink()

    with pytest.raises(PageError, match="no such file"):
        load_page_content(page)


def test_bad_sources_fail_with_reason_and_reading_continues(tmp_path):
    gzip_bomb = gzip.compress(b"a" * 25_000_000, compresslevel=1)
    write_files(tmp_path, {"a.html": PNG_BYTES, "b.ps": b"%!PS-Adobe", "bomb.gz": gzip_bomb, "ok": PAGE_HTML})
    expected_reasons_by_source = {
        tmp_path / "a.html": "an image",
        tmp_path / "b.ps": "PostScript",
        tmp_path / "bomb.gz": "limit of 20 MB",
        tmp_path / "missing": "no such file",
        tmp_path / "a\0b": "null",
        "ftp://town.example/a": "not an http",
        "www.town.example": "https://",
        "": "not a URL",
    }

    *failures, page = read_all(*expected_reasons_by_source, tmp_path / "ok")

    for failure, expected_reason in zip(failures, expected_reasons_by_source.values(), strict=True):
        assert failure.status == "failed"
        assert expected_reason in failure.reason
    assert page.content == PAGE_HTML.encode()


def test_misnamed_records_file_is_read_as_records_when_given_directly(misnamed_records_path):
    [record] = read_all(misnamed_records_path)

    assert record.url == "a"


def test_misnamed_records_file_in_directory_is_not_loaded_as_page(misnamed_records_path):
    [page] = read_all(misnamed_records_path.parent)

    with pytest.raises(PageError, match="JSON records: name it as a source"):
        load_page_content(page)


@pytest.mark.parametrize(
    ("include", "exclude", "expected_url"),
    [
        pytest.param(("*.html",), ("新闻/*",), "a.html", id="file-paths"),
        pytest.param(("/news/",), (), "http://town.example/news/1", id="record-urls"),
        pytest.param(("*.jsonl",), ("*/news/*",), "http://town.example/tag/2", id="file-path-and-record-urls"),
    ],
)
def test_patterns_filter_files_and_records(tmp_path, include, exclude, expected_url):
    records = '{"url": "http://town.example/news/1", "text": "x"}\n{"url": "http://town.example/tag/2", "text": "x"}'
    write_files(tmp_path, {"a.html": PAGE_HTML, "b.txt": "x", "新闻/c.html": PAGE_HTML, "r.jsonl": records})

    assert read_relative_urls(tmp_path, include=include, exclude=exclude) == [expected_url]


def test_undecodable_path_gives_valid_url_and_site(tmp_path):
    directory = tmp_path / os.fsdecode(b"\xb9\xc5")
    write_files(directory, {os.fsdecode(b"\xd5\xf2.html"): PAGE_HTML})

    [page] = read_all(directory)

    assert page.url.endswith("/%B9%C5/%D5%F2.html")
    assert page.site.encode()  # A surrogate escape would raise UnicodeEncodeError.
    assert load_page_content(page) == PAGE_HTML.encode()


@pytest.mark.parametrize("stdin_bytes", [PAGE_HTML.encode(), gzip.compress(PAGE_HTML.encode())], ids=["plain", "gzip"])
def test_stdin_page_is_keyed_by_content_hash(stdin_bytes, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin_bytes)))

    [page] = read_all("-")
    [equivalent_record] = read_all({"html": PAGE_HTML})

    assert page.url == equivalent_record.url
    assert page.key_type == "hash"
    assert page.content_kind == "html"


def test_stdin_records_are_yielded_as_each_line_arrives(monkeypatch):
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor) as stdin, os.fdopen(write_descriptor, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        pages = read_sources(["-"], ReadOptions())
        for record_id in range(3):
            pipe.write(b'{"id": %d, "text": "x"}\n' % record_id)
            assert next(pages).url == str(record_id)
        pages.close()


def test_expand_sources_gives_same_results_after_pickling(tmp_path):
    write_files(tmp_path, {"a.html": PAGE_HTML, "r.jsonl": '{"id": 1, "text": "x"}'})
    sources = [tmp_path, {"text": "y"}, "missing"]

    with SourceReader(ReadOptions()) as reader:
        expanded_sources = list(reader.expand_sources(sources))
    unpickled_sources = pickle.loads(pickle.dumps(expanded_sources))

    assert read_all(*unpickled_sources) == read_all(*sources)


def test_local_sources_import_no_network_library(tmp_path):
    write_files(tmp_path, {"a.html": PAGE_HTML, "r.jsonl": '{"text": "x"}'})

    output = subprocess.check_output([sys.executable, "-c", IMPORTED_MODULES_SCRIPT, tmp_path], text=True)

    assert output == "set()\n"
