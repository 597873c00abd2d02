"""The response body of a page that was fetched with credentials stays out of evidence files."""

import re
from base64 import b64decode

import pytest

from simindex import Index, ReadOptions
from simindex.reports.cases import render_evidence_report
from simindex.reports.paths import shorten_origin
from tests.cases.helpers import ARTICLE_TEXT, COPYING_SITE, OWN_SITE
from tests.support.http_server import MockResponse
from tests.support.samples import make_html

BODIES_BY_SITE = {
    site: (make_html("Boats", ARTICLE_TEXT) + f"<script>session = 'secret of {site}'</script>").encode()
    for site in (OWN_SITE, COPYING_SITE)
}


def add_case(index, http_server, private_site):
    """Open case 1 with both pages fetched, that of `private_site` with a cookie. Return their URLs."""
    index.sites_mark(OWN_SITE, "own")
    for site, body in BODIES_BY_SITE.items():
        http_server[f"/{site}"] = MockResponse(body)
        headers = (("Cookie", "session=1"),) if site == private_site else ()
        index.add(http_server.get_url(f"/{site}"), options=ReadOptions(site=site, headers=headers))
    return [page.url for page in index.list()]


def get_embedded_bodies(index):
    html = render_evidence_report(index.cases_evidence(1))
    return [b64decode(body) for body in re.findall(r'octet-stream;base64,([^"]+)', html)]


@pytest.mark.parametrize("should_remove_pages", [False, True])
@pytest.mark.parametrize(("private_site", "public_site"), [(OWN_SITE, COPYING_SITE), (COPYING_SITE, OWN_SITE)])
def test_evidence_file_embeds_only_public_body(index, http_server, private_site, public_site, should_remove_pages):
    urls = add_case(index, http_server, private_site)
    if should_remove_pages:
        index.remove(urls)

    assert get_embedded_bodies(index) == [BODIES_BY_SITE[public_site]]
    assert index.has_private_pages()


@pytest.mark.parametrize("is_older_export", [False, True])
def test_evidence_file_omits_private_body_after_import(index, http_server, tmp_path, is_older_export):
    add_case(index, http_server, OWN_SITE)
    records = list(index.export())
    if is_older_export:
        assert remove_snapshot_privacy(records) == 2

    with Index(tmp_path / "imported.db") as imported_index:
        imported_index.add(records)

        assert get_embedded_bodies(imported_index) == [BODIES_BY_SITE[COPYING_SITE]]


def remove_snapshot_privacy(value):
    """Delete the key "private" from each exported snapshot within `value`, and return their number."""
    if isinstance(value, dict):
        if "capture" in value:
            del value["private"]
            return 1
        value = list(value.values())
    return sum(map(remove_snapshot_privacy, value)) if isinstance(value, list) else 0


def test_shorten_origin_omits_path_and_query_of_url():
    assert shorten_origin("https://example.com/feeds/secret/all.xml?token=secret") == "example.com"
