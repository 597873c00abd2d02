"""Sections (a site, or a path within one), and the comparison of two sections by `Index.twins`."""

import pytest

from simindex import UsageError
from tests.grouping.helpers import SHOP_ORIGIN, make_html_record
from tests.support.samples import generate_text

# Three ways to write the section that contains all versions of the manual.
MANUAL_PREFIXES = ["shop.example/手册/", "https://www.shop.example/%E6%89%8B%E5%86%8C/", "/手册/"]
MANUAL_URL = f"{SHOP_ORIGIN}/%E6%89%8B%E5%86%8C"


@pytest.fixture
def manual_index(index):
    """An index with three versions of a manual. Chapters with the same number are identical."""
    chapters_by_version = {"v1": [1, 2, 3], "v10": [1], "v2": [1, 2, 4]}
    records = [
        make_html_record(f"手册/{version}/{chapter}", text=generate_text(chapter))
        for version, chapters in chapters_by_version.items()
        for chapter in chapters
    ]
    index.add(records)
    return index


def get_url_pairs(pairs):
    """Return the URL of each page with that of its twin, or with None if it has no twin."""
    return [(pair.page.url, pair.twin.url if pair.twin else None) for pair in pairs]


def test_twins_compares_two_sites(two_site_index):
    assert get_url_pairs(two_site_index.twins("a.example", "b.example")) == [
        ("https://a.example/first", "https://b.example/copy"),
        ("https://a.example/alone", None),
        ("https://a.example/long", None),
        ("https://a.example/part", None),
        ("https://b.example/alone", None),
    ]


@pytest.mark.parametrize("prefix", MANUAL_PREFIXES)
def test_twins_compares_two_paths_of_one_site(manual_index, prefix):
    old_section, new_section = f"{prefix}v1", f"{prefix}v2/"

    pairs = manual_index.twins(old_section, new_section)

    assert get_url_pairs(pairs) == [
        (f"{MANUAL_URL}/v1/1", f"{MANUAL_URL}/v2/1"),
        (f"{MANUAL_URL}/v1/2", f"{MANUAL_URL}/v2/2"),
        (f"{MANUAL_URL}/v1/3", None),
        (f"{MANUAL_URL}/v2/4", None),
    ]
    assert [pair.side for pair in pairs] == [old_section, old_section, old_section, new_section]


def test_twins_compares_two_ports_of_one_host(default_index):
    default_index.add([make_html_record("a", origin=f"http://docs.example:{port}") for port in (8001, 8002)])

    (pair,) = default_index.twins("docs.example:8001", "http://docs.example:8002/")

    assert pair.twin.url == "http://docs.example:8002/a"


def test_twins_matches_renumbered_chapter_with_same_path_and_title(default_index):
    def make_chapter_record(path, chapter_number, title):
        text = " ".join(f"{generate_text(seed, 12)} See section {chapter_number}.{seed}." for seed in range(20))
        return make_html_record(path, text=text, title=f"{chapter_number}. {title}")

    default_index.add(
        [
            make_chapter_record("v1/a", 11, "Indexes"),
            make_chapter_record("v2/a", 14, "Indexes"),
            make_chapter_record("v3/a", 17, "Tables"),
        ]
    )

    assert default_index.compare(f"{SHOP_ORIGIN}/v1/a", f"{SHOP_ORIGIN}/v2/a").relation == "near-duplicate"
    assert [pair.twin.relation for pair in default_index.twins("/v1", "/v2")] == ["near-duplicate"]
    assert [pair.twin for pair in default_index.twins("/v1", "/v3")] == [None, None]


def test_twins_with_unknown_site_raises_usage_error(two_site_index):
    with pytest.raises(UsageError, match="no page in the index has this site"):
        two_site_index.twins("a.example", "c.example")


def test_twins_with_same_section_twice_raises_usage_error(manual_index):
    with pytest.raises(UsageError, match="two different"):
        manual_index.twins("shop.example/手册", f"{SHOP_ORIGIN}/手册/")


def test_nested_section_is_excluded_from_enclosing_section(manual_index, location, run_cli):
    output = run_cli("dupes", "--db", location, "--between", "shop.example/手册/v2", "shop.example").stdout

    assert "1 page only on shop.example/手册/v2:" in output
    assert "1 page only on shop.example:" in output


@pytest.mark.parametrize("prefix", MANUAL_PREFIXES)
def test_section_filters_dupes(manual_index, prefix):
    expected_group_counts = {"": 2, "v1": 2, "v10": 1, "v2/4": 0}
    group_counts = {path: len(manual_index.dupes(site=prefix + path)) for path in expected_group_counts}
    assert group_counts == expected_group_counts


def test_section_with_partial_path_segment_raises_usage_error(manual_index):
    with pytest.raises(UsageError, match="no page in the index has this site or path"):
        manual_index.dupes(site="shop.example/手")
