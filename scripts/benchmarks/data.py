"""Readers for the benchmark data directory."""

import hashlib
import json
import lzma
import re
import tarfile
import zlib
from itertools import islice
from pathlib import Path

LANGUAGES = "zh", "en"
_HOST_PATTERN = re.compile(r".*https?://([^/:?#]+)")
_REGISTERED_DOMAIN_PATTERN = re.compile(r"[^.]*(?:\.(?:com?|org|net|gov|edu|ac))?\.?[^.]*$")


def read_records(path, limit=None):
    """Return the first `limit` records of an xz-compressed JSON Lines file, or all of them if `limit` is None."""
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in islice(lines, limit)]


def read_articles(data_directory, language, limit=None):
    """Return up to `limit` real articles in `language`."""
    return read_records(data_directory / f"articles/{language}.jsonl.xz", limit)


def concatenate_articles(data_directory, output_path, limit=None):
    """Write up to `limit` articles per language to `output_path`, as uncompressed JSON Lines."""
    with output_path.open("wb") as output:
        for path in sorted(data_directory.glob("articles/*.xz")):
            with lzma.open(path) as lines:
                output.writelines(islice(lines, limit))


def read_article_pairs(data_directory):
    """Return the label and the two articles of each pair in article_pairs.txt."""
    articles_by_hash = {
        hash_article(article): article for language in LANGUAGES for article in read_articles(data_directory, language)
    }
    pairs = []
    for line in Path(__file__).with_name("article_pairs.txt").read_text().splitlines():
        if not line.startswith("#"):
            first_hash, second_hash, label = line.split()
            pairs.append((label, articles_by_hash[first_hash], articles_by_hash[second_hash]))
    return pairs


def read_natural_pairs(data_directory, *, held_out):
    """Return the records of pairs/natural.jsonl in the held-out third, or else the others."""
    pairs = map(json.loads, (data_directory / "pairs/natural.jsonl").read_text().splitlines())
    return [pair for pair in pairs if is_held_out(pair["a_id"]) == held_out]


def get_article_key(article):
    """Return the key under which an index stores `article`."""
    return article.get("url") or article["id"]


def hash_article(article):
    """Return the identifier of `article` in article_pairs.txt."""
    return hashlib.sha1(article["text"].encode()).hexdigest()[:10]


def read_archived_pages(data_directory, limit=None):
    """Return the gold record and the HTML bytes of up to `limit` pages in pages.tar.xz."""
    with tarfile.open(data_directory / "pages.tar.xz") as archive:
        html_by_name = {
            member.name.removeprefix("pages/"): archive.extractfile(member).read()
            for member in archive
            if member.isfile()
        }
    return [(gold, html_by_name[gold["file"]]) for gold in read_records(data_directory / "pages-gold.jsonl.xz", limit)]


def read_labelled_pages(data_directory, limit=None):
    """Return the archived pages, then those of more-pages.jsonl.xz, whose gold records have no "file" field."""
    pages = read_archived_pages(data_directory, limit)
    for record in read_records(data_directory / "more-pages.jsonl.xz", limit):
        html = record.pop("html").encode()
        pages.append((record | {"lang": "en", "title": record["gold_title"], "text": record["gold_text"]}, html))
    return pages


def is_held_out(key):
    """Return whether `key` is in the third of its data set that is excluded from tuning."""
    return zlib.crc32(key.encode()) % 3 == 0


def is_site_held_out(page):
    """Return whether the labelled `page` is from the third of the sites that is excluded from tuning."""
    url = (page["url"] or "").partition("?")[0]
    if host_match := _HOST_PATTERN.search(url):
        return is_held_out(_REGISTERED_DOMAIN_PATTERN.search(host_match[1])[0])
    return is_held_out(page.get("file", ""))
