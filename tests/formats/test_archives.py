"""Reading web archives: WARC, WET, WACZ and MHTML."""

import gzip
import io
import zipfile
from compression import zstd
from functools import partial

import pytest

from simindex.formats import archives
from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.models.sources import ReadFailure
from simindex.models.status import Tally
from simindex.sources.reader import read_sources
from tests.support.samples import DATA_DIRECTORY

PAGE_HTML = "<html><p>河边的粮仓</p></html>".encode()
PAGE_URLS = ["http://town.example/1", "http://town.example/2"]
MHTML_PATH = DATA_DIRECTORY / "zh-saved-by-browser.mhtml"
MHTML_TITLE = "古镇旧粮仓改成了图书馆"
ZSTD_SKIPPABLE_MAGIC = 0x184D2A50
ZSTD_DICTIONARY_MAGIC = 0x184D2A5D

parametrize_compression = pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["uncompressed", "gzip"])


def build_warc_record(
    url, block, record_type="response", content_type="application/http; msgtype=response", date="2024-03-25T02:00:00Z"
):
    header = (
        "WARC/1.0\r\n"
        f"WARC-Type: {record_type}\r\n"
        f"WARC-Target-URI: {url}\r\n"
        f"WARC-Date: {date}\r\n"
        f"Content-Type: {content_type}\r\n"
        f"Content-Length: {len(block)}\r\n\r\n"
    )
    return header.encode() + block + b"\r\n\r\n"


def build_http_response(body=PAGE_HTML, status="200 OK", headers="Content-Type: text/html"):
    return f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + body


def build_page_record(url="http://town.example/"):
    return build_warc_record(url, build_http_response())


def build_skippable_frame(magic, payload):
    return magic.to_bytes(4, "little") + len(payload).to_bytes(4, "little") + payload


def compress_with_dictionary(records, compress_dictionary=bytes):
    """Return a .warc.zst file: a skippable frame with the dictionary, and then a frame for each of `records`."""
    training_samples = [build_page_record(f"http://town.example/{index}") for index in range(200)]
    dictionary = zstd.train_dict(training_samples, dict_size=1000)
    dictionary_frame = build_skippable_frame(ZSTD_DICTIONARY_MAGIC, compress_dictionary(dictionary.dict_content))
    return dictionary_frame + b"".join(zstd.compress(record, zstd_dict=dictionary) for record in records)


def compress_as_pzstd(records):
    """Compress `records` as pzstd does, which precedes each frame with a skippable frame that holds its size."""
    output = b""
    for frame in map(zstd.compress, records):
        output += build_skippable_frame(ZSTD_SKIPPABLE_MAGIC, len(frame).to_bytes(4, "little")) + frame
    return output


def build_wacz(records):
    first_record, second_record = records
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("indexes/index.cdx.gz", gzip.compress(b""))
        archive.writestr("archive/a.warc.gz", gzip.compress(first_record))
        archive.writestr("archive/b.warc", second_record, zipfile.ZIP_DEFLATED)
        archive.writestr("datapackage.json", "{}")
    return buffer.getvalue()


CONTAINER_BUILDERS = {
    "dictionary.warc.zst": compress_with_dictionary,
    "compressed-dictionary.warc.zst": partial(compress_with_dictionary, compress_dictionary=zstd.compress),
    "pzstd.warc.zst": compress_as_pzstd,
    "crawl.wacz": build_wacz,
}


@parametrize_compression
def test_warc_yields_pages_and_counts_skipped_records(read_items, compress):
    gzipped_html = gzip.compress(PAGE_HTML)
    chunked_body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(gzipped_html), gzipped_html)
    encoding_headers = "Content-Type: text/html\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked"
    wayback_url = "http://web.archive.org/web/20110111145835/http://www.mill.example/"
    page_records = [
        build_page_record("<http://Town.example/a>"),
        build_warc_record("http://town.example/b", build_http_response(chunked_body, headers=encoding_headers)),
        build_warc_record("http://town.example/stored-decoded", build_http_response(headers=encoding_headers)),
        build_warc_record(wayback_url, PAGE_HTML, content_type="text/html", date="null"),
        build_warc_record("http://town.example/wet", PAGE_HTML, "conversion", "text/plain"),
    ]
    skipped_records = [
        build_warc_record("http://town.example/a", b"GET /a HTTP/1.1\r\n\r\n", "request"),
        build_warc_record("http://town.example/c", build_http_response(status="404 Not Found")),
        build_warc_record("http://town.example/d", build_http_response(headers="Content-Type: image/png")),
        build_warc_record("file:///etc/hosts", PAGE_HTML, "resource", "text/html"),
    ]

    *pages, tally = read_items(b"".join(map(compress, page_records + skipped_records)))

    assert [page.content for page in pages] == [PAGE_HTML] * 5
    first_page, _, _, wayback_page, wet_page = pages
    assert first_page.url == "http://town.example/a"
    assert first_page.captured_at == "2024-03-25T02:00:00Z"
    assert first_page.is_fetched is False
    assert wayback_page.site == "mill.example"
    assert wayback_page.captured_at is None
    assert wet_page.content_kind == "text"
    assert tally.read == 5
    assert tally.skipped == {"request record": 1, "HTTP 404": 1, "not HTML": 1, "not a web address": 1}


@parametrize_compression
def test_warc_truncated_at_any_offset_yields_no_partial_page(read_items, compress):
    first_record, second_record = (compress(build_page_record(url)) for url in PAGE_URLS)
    for end_offset in range(12, len(second_record) - 20, 7):
        page, failure, tally = read_items(first_record + second_record[:end_offset])
        assert page.content == PAGE_HTML
        assert failure.status == "failed"
        assert "truncated" in failure.reason
        assert tally.read == 1


def test_warc_oversized_record_does_not_affect_later_records(read_items, monkeypatch):
    monkeypatch.setattr(archives, "MAX_PAGE_BYTES", 1000)
    oversized_html = PAGE_HTML * 100
    responses = [
        build_http_response(oversized_html),
        build_http_response(gzip.compress(oversized_html), headers="Content-Type: text/html\r\nContent-Encoding: gzip"),
        build_http_response(),
    ]
    warc = b"".join(build_warc_record("http://town.example/", response) for response in responses)

    uncompressed_failure, gzip_failure, page, tally = read_items(warc)

    assert "larger than the limit" in uncompressed_failure.reason
    assert "larger than the limit" in gzip_failure.reason
    assert type(page) is RawPage
    assert type(tally) is Tally


def test_warc_ignores_padding_between_gzip_members(read_items):
    member = gzip.compress(build_page_record())
    *_, tally = read_items(member + b"\r\n\0" + member + b"\n")
    assert tally.read == 2


def test_warc_reports_corrupt_gzip_member(read_items):
    member = gzip.compress(build_page_record())
    corrupt_member = b"x" + member[1:]
    page, failure, _ = read_items(member + corrupt_member)
    assert page.content == PAGE_HTML
    assert failure.code == "damaged"


def test_warc_with_converted_line_endings_fails(read_items):
    failure, _ = read_items(build_page_record().replace(b"response\r\n", b"response\n", 1))
    assert failure.code == "damaged"
    assert "line endings" in failure.reason


@pytest.mark.parametrize("filename", CONTAINER_BUILDERS)
def test_warc_container_in_directory_yields_pages(write_file, tmp_path, filename):
    records = [build_page_record(url) for url in PAGE_URLS]
    write_file(CONTAINER_BUILDERS[filename](records), filename)

    *pages, tally = read_sources([tmp_path], ReadOptions())

    assert [page.url for page in pages] == PAGE_URLS
    assert [page.content for page in pages] == [PAGE_HTML, PAGE_HTML]
    assert tally.read == 2


@pytest.mark.parametrize("filename", CONTAINER_BUILDERS)
def test_warc_container_fails_when_truncated(write_file, tmp_path, filename):
    records = [build_page_record(url) for url in PAGE_URLS]
    write_file(CONTAINER_BUILDERS[filename](records)[:-30], filename)

    items = read_sources([tmp_path], ReadOptions())

    assert [item.code for item in items if isinstance(item, ReadFailure)] == ["damaged"]


def test_mhtml_uses_original_url_with_file_uri_as_alias():
    [page] = read_sources([MHTML_PATH], ReadOptions())
    assert page.url == "https://town.example/library.html"
    assert page.site == "town.example"
    assert page.aliases == (MHTML_PATH.as_uri(),)
    assert MHTML_TITLE in page.content.decode()


def test_mhtml_allows_whitespace_in_soft_line_breaks(read_items):
    mhtml = MHTML_PATH.read_bytes().replace(b"\r\n", b"\n").replace(b"=\n", b"= \t\r\n")
    [page] = read_items(mhtml)
    assert MHTML_TITLE in page.content.decode()
