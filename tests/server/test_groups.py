"""Tests of the groups view and its cache."""

import csv
import html
import re
from dataclasses import replace

from simindex import Index
from simindex.reports.i18n import gettext
from simindex.server import group_cache
from simindex.server.group_cache import CachedGroups, GroupCache, GroupCacheResult
from tests.server.helpers import WAIT_TIMEOUT_SECONDS, download_csv_rows, freeze_group_cache_clock, wait_for_groups
from tests.support.app_server import REPOST_URL, STORY_TEXT, serve_index
from tests.support.samples import generate_text, make_html, make_record

PREVIEW_MESSAGE = "only the first groups"
REPOST_TITLE = "A ferry at night"


def mock_latest_groups(monkeypatch, snapshot, *, is_refreshing):
    """Make the group cache return `snapshot` for every request."""

    async def get_latest_groups(*_):
        return GroupCacheResult(snapshot, is_stale=False, is_refreshing=is_refreshing)

    monkeypatch.setattr(GroupCache, "get_latest_groups", get_latest_groups)


def make_shop_record(name, text, head=""):
    return {"url": f"https://shop.example/{name}", "html": head + make_html("Chair", text)}


def test_groups_filter_by_site_or_path(sqlite_location, tmp_path):
    # Group N consists of the Nth of these pages and its copy at z.example/N. Group 3 also includes a local file.
    sites_and_paths = [
        ("a.example", "blog/1"),
        ("m.a.example", "新闻/2"),
        ("ba.example", "a.example/blog/3"),
        ("c.example", "4"),
    ]
    saved_directory = tmp_path / "saved"
    (saved_directory / "blog").mkdir(parents=True)
    (saved_directory / "blog" / "x.txt").write_text(generate_text(3))
    with Index(sqlite_location) as index:
        for group_number, (site, path) in enumerate(sites_and_paths):
            text = generate_text(group_number)
            index.add([make_record(path, text, site=site), make_record(group_number, text, site="z.example")])
        index.add(saved_directory)

    with serve_index(sqlite_location, pages=[]) as client:

        def get_group_numbers(site_filter):
            rows = download_csv_rows(client, wait_for_groups(client, site=site_filter, scope="across"))
            copy_urls = [row["url"] for row in rows if row["site"] == "z.example"]
            return sorted(int(url.removeprefix("https://z.example/")) for url in copy_urls)

        assert get_group_numbers("HTTP://www.A.example/") == [0, 1]
        assert get_group_numbers("a.example/blog") == [0]
        assert get_group_numbers("/blog/") == [0]
        assert get_group_numbers("m.a.example/新闻/") == [1]
        assert get_group_numbers("saved") == [3]
        assert get_group_numbers("saved/blog") == [3]
        assert get_group_numbers(str(saved_directory)) == [3]

        unknown_site_response = client.get("/groups?site=x.example")
        assert "no page at this site or path" in unknown_site_response.text
        assert 'value="x.example"' in unknown_site_response.text


def test_groups_filter_by_canonical_status(tmp_path, run_cli):
    index_path = tmp_path / "index.db"
    handled_text = generate_text(seed=True)
    open_text = generate_text(seed=False)
    records = [
        make_shop_record("a", handled_text, head="<link rel=canonical href=/b>"),
        make_shop_record("b", handled_text),
        make_shop_record("c", handled_text, head="<meta name=robots content=noindex>"),
        make_shop_record("d", open_text),
        make_shop_record("e", open_text),
    ]
    with serve_index(index_path, records) as client:
        handled_response = wait_for_groups(client, status="handled")
        assert "the first page as canonical" in handled_response.text
        assert "(noindex)" in handled_response.text

        cli_output = run_cli("dupes", "--status", "handled", "--csv", "--db", index_path).stdout
        cli_rows = list(csv.DictReader(cli_output.removeprefix("\ufeff").splitlines()))
        assert download_csv_rows(client, handled_response) == cli_rows

        open_rows = download_csv_rows(client, wait_for_groups(client, status="open"))
        assert [row["url"] for row in open_rows] == ["https://shop.example/d", "https://shop.example/e"]

        chinese_rows = download_csv_rows(client, client.get("/groups?lang=zh&status=handled"))[:2]
        assert [row["角色"] for row in chinese_rows] == ["首篇", gettext("zh", "Copy")]
        assert [row["状态"] for row in chinese_rows] == ["已处理", "已处理"]


def test_groups_preview_includes_requested_site(tmp_path, monkeypatch):
    empty_preview = CachedGroups([], created_at="", checksum=None)
    mock_latest_groups(monkeypatch, empty_preview, is_refreshing=True)
    monkeypatch.setattr(group_cache, "GROUP_WAIT_SECONDS", WAIT_TIMEOUT_SECONDS)

    with serve_index(tmp_path / "index.db") as client:
        response = client.get("/groups?site=blog.example")

    assert PREVIEW_MESSAGE in response.text
    assert REPOST_TITLE in response.text


def test_groups_show_notice_when_incomplete_or_stale(tmp_path, monkeypatch):
    index_path = tmp_path / "index.db"
    monkeypatch.setattr(group_cache, "GROUP_WAIT_SECONDS", WAIT_TIMEOUT_SECONDS)
    with serve_index(index_path) as client, Index(index_path) as index:
        preview_response = client.get("/groups")
        assert PREVIEW_MESSAGE in preview_response.text
        assert REPOST_TITLE in preview_response.text
        assert 'role="status"' not in wait_for_groups(client).text

        freeze_group_cache_clock(monkeypatch)
        index.remove(REPOST_URL)
        assert "The library has changed" in client.get("/groups").text
        assert "outdated" in client.get("/groups?download=csv").headers["Content-Disposition"]

        client.post("/groups")  # Forces a refresh.
        assert REPOST_TITLE not in wait_for_groups(client).text


def test_group_links_distinguish_groups_with_same_representative(tmp_path, monkeypatch):
    index_path = tmp_path / "index.db"
    records = [make_record("p", STORY_TEXT, site=f"s{site_number}.example") for site_number in range(9)]
    with serve_index(index_path, records) as client, Index(index_path) as index:
        (group,) = index.dupes()
        first_group = replace(group, members=group.members[:4])
        second_group = replace(group, members=group.members[4:])
        snapshot = CachedGroups([first_group, second_group], created_at="", checksum="")
        mock_latest_groups(monkeypatch, snapshot, is_refreshing=False)

        first_link, second_link = re.findall(r'class="more" href="(.*?)"', client.get("/groups").text)
        first_view = client.get(html.unescape(first_link)).text
        second_view = client.get(html.unescape(second_link)).text

    assert first_group.members[0].url in first_view
    assert second_group.members[0].url not in first_view
    assert second_group.members[0].url in second_view
    assert first_group.members[0].url not in second_view
