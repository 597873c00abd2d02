"""Selection of a group's representative by indexing directives and by the `keep` option."""

import pytest

from simindex import UsageError
from tests.grouping.helpers import (
    SHOP_ORIGIN,
    build_canonical_link,
    build_hreflang_links,
    get_page_paths,
    make_html_record,
)
from tests.support.samples import generate_text, make_html

NOINDEX_TAG = "<meta name=robots content=noindex>"
HREFLANG_LINKS = build_hreflang_links("en", "fr")


@pytest.mark.parametrize(
    ("heads_by_path", "expected_representative", "expected_handled_by"),
    [
        pytest.param({"a": "", "b": ""}, "a", {"b": None}, id="no-directives"),
        pytest.param({"a": build_canonical_link("/b"), "b": ""}, "b", {"a": "canonical"}, id="canonical"),
        pytest.param({"a": "", "b": build_canonical_link("/b")}, "b", {"a": None}, id="one-self-canonical"),
        pytest.param(
            {"a": build_canonical_link("/a"), "b": build_canonical_link("/b")},
            "a",
            {"b": None},
            id="both-self-canonical",
        ),
        pytest.param(
            {"a": build_canonical_link("/c"), "b": build_canonical_link("/b"), "c": ""},
            "c",
            {"a": "canonical", "b": None},
            id="canonical-outranks-self-canonical",
        ),
        pytest.param(
            {"a": build_canonical_link("/b"), "b": build_canonical_link("/c"), "c": ""},
            "c",
            {"a": "canonical", "b": "canonical"},
            id="canonical-chain",
        ),
        pytest.param(
            {"a": build_canonical_link("/b"), "b": build_canonical_link("/a")}, "a", {"b": None}, id="canonical-cycle"
        ),
        pytest.param(
            {"a": build_canonical_link("/latest"), "b": build_canonical_link("/latest")},
            "a",
            {"b": "canonical"},
            id="same-unindexed-canonical",
        ),
        pytest.param(
            {"a": build_canonical_link("/x"), "b": build_canonical_link("/y")},
            "a",
            {"b": None},
            id="different-unindexed-canonicals",
        ),
        pytest.param({"a": NOINDEX_TAG, "b": ""}, "b", {"a": "noindex"}, id="noindex"),
        pytest.param(
            {"a": build_canonical_link("/b"), "b": NOINDEX_TAG}, "a", {"b": "noindex"}, id="noindex-canonical"
        ),
        pytest.param({"en": HREFLANG_LINKS, "fr": HREFLANG_LINKS}, "en", {"fr": "hreflang"}, id="mutual-hreflang"),
        pytest.param({"en": HREFLANG_LINKS, "fr": ""}, "en", {"fr": None}, id="one-way-hreflang"),
    ],
)
def test_directives_determine_representative_and_status(
    default_index, heads_by_path, expected_representative, expected_handled_by
):
    # The first page is the oldest, which makes it the representative by default.
    records = [
        make_html_record(path, head=head, year=year) for year, (path, head) in enumerate(heads_by_path.items(), 2020)
    ]
    default_index.add(records)
    expected_status, other_status = ("handled", "open") if all(expected_handled_by.values()) else ("open", "handled")

    (group,) = default_index.dupes()

    assert get_page_paths(group)[0] == expected_representative
    assert {member.url.rpartition("/")[2]: member.handled_by for member in group.members} == expected_handled_by
    assert group.status == expected_status
    assert default_index.dupes(status=expected_status) == [group]
    assert default_index.dupes(status=other_status) == []
    assert default_index.dupes_preview(seconds=600) == [group]


def test_canonical_on_other_site_counts_only_if_original_declares_it(default_index):
    copier_origin = "https://copier.example"
    copies = [
        make_html_record(path, head=build_canonical_link("/copy"), year=2021, origin=copier_origin)
        for path in ("copy", "amp")
    ]
    default_index.add([make_html_record("original"), *copies])
    assert default_index.dupes()[0].pages[0] == f"{SHOP_ORIGIN}/original"

    default_index.add(make_html_record("original", head=build_canonical_link(f"{copier_origin}/copy")))
    assert default_index.dupes()[0].pages[0] == f"{copier_origin}/copy"


def test_canonical_url_resolves_to_file_of_static_site(default_index, tmp_path):
    build_directory = tmp_path / "build"
    (build_directory / "oak").mkdir(parents=True)
    html = build_canonical_link(f"{SHOP_ORIGIN}/oak/") + make_html("Oak chair", generate_text(1))
    (build_directory / "a-print.html").write_text(html)
    (build_directory / "oak" / "index.html").write_text(html)
    default_index.add(build_directory)

    (group,) = default_index.dupes(site=str(build_directory / "oak"))

    assert group.pages[0].endswith("oak/index.html")
    assert group.status == "handled"


@pytest.mark.parametrize("keep", ["first", "oldest", "longest"])
def test_keep_selects_representative_that_members_are_compared_with(index, keep):
    # Each page is named after the value of `keep` that selects it.
    index.add(make_html_record("first", text=generate_text(1, 220), year=2022))
    oldest_record = make_html_record("oldest", text=generate_text(1, 200), year=2020)
    longest_record = make_html_record("longest", text=generate_text(1, 260), year=2021)
    index.add([oldest_record, longest_record])

    (group,) = index.dupes(keep=keep)

    assert get_page_paths(group)[0] == keep
    assert len(group.pages) == 3
    for member in group.members:
        assert member.coverage == index.compare(group.pages[0], member.url).coverage


def test_keep_longest_moves_excerpt_of_representative_out_of_group(default_index):
    # Each page is named after its word count, and is a prefix of the longer ones.
    default_index.add(
        [
            make_html_record("200", text=generate_text(1, 200), year=2019),
            make_html_record("130", text=generate_text(1, 130)),
        ]
    )
    default_index.add(make_html_record("340", text=generate_text(1, 340)))
    assert sorted(get_page_paths(default_index.dupes()[0])) == ["130", "200", "340"]

    (group,) = default_index.dupes(keep="longest")

    assert get_page_paths(group) == ["340", "200"]
    assert [hit.url for hit in group.beside] == [f"{SHOP_ORIGIN}/130"]


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"keep": "newest"}, id="unknown-keep"),
        pytest.param({"keep": "longest", "relations": ["excerpt"]}, id="keep-with-excerpt-relation"),
        pytest.param({"status": "done"}, id="unknown-status"),
    ],
)
def test_dupes_with_invalid_options_raises_usage_error(two_site_index, options):
    with pytest.raises(UsageError):
        two_site_index.dupes(**options)
