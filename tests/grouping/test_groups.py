"""Clustering, ordering and filtering of duplicate groups."""

import pytest

from simindex.models.matches import FULL_COPY_RELATIONS
from tests.grouping.helpers import SHOP_ORIGIN, build_canonical_link, get_page_paths, make_html_record
from tests.support.http_server import make_redirect
from tests.support.samples import generate_text, make_html, make_record, replace_random_words

# The groups in `two_site_index`.
ARTICLE_GROUP = ["a/first", "b/copy", "b/again"]
REPOST_GROUP = ["b/copy", "b/again"]
EXCERPT_GROUP = ["a/long", "a/part"]


def get_short_urls(group):
    """Return the URLs of `group`, with "https://a.example/first" abbreviated to "a/first"."""
    return [url.removeprefix("https://").replace(".example", "") for url in group.pages]


def test_dupes_lists_oldest_page_first(two_site_index):
    assert [get_short_urls(group) for group in two_site_index.dupes()] == [ARTICLE_GROUP]


def test_dupes_orders_groups_by_strength(two_site_index):
    article_group, excerpt_group = two_site_index.dupes(relations=FULL_COPY_RELATIONS)

    assert get_short_urls(article_group) == ARTICLE_GROUP
    assert [member.relation for member in article_group.members] == ["near-duplicate"] * 2
    assert get_short_urls(excerpt_group) == EXCERPT_GROUP
    assert [member.relation for member in excerpt_group.members] == ["contains"]


def test_dupes_filters_by_relation(two_site_index):
    (group,) = two_site_index.dupes(relations=["identical"])
    assert get_short_urls(group) == REPOST_GROUP


def test_dupes_filters_by_min_coverage(two_site_index):
    (default_group,) = two_site_index.dupes(min_coverage=1)
    (contains_group,) = two_site_index.dupes(relations=["contains"], min_coverage=1)

    assert get_short_urls(default_group) == REPOST_GROUP
    assert get_short_urls(contains_group) == EXCERPT_GROUP


def test_dupes_min_coverage_applies_to_both_pages(index):
    # The short page covers two thirds of the long one.
    index.add([make_record("short", generate_text(1, 200)), make_record("long", generate_text(1, 300))])

    assert len(index.dupes(min_coverage=0.6)) == 1
    assert index.dupes(min_coverage=0.9) == []


def test_dupes_filters_by_scope(two_site_index):
    (within_site_group,) = two_site_index.dupes(scope="within")
    (cross_site_group,) = two_site_index.dupes(scope="across")

    assert get_short_urls(within_site_group) == REPOST_GROUP
    assert get_short_urls(cross_site_group) == ARTICLE_GROUP


def test_dupes_site_filter_keeps_members_on_other_sites(two_site_index):
    (group,) = two_site_index.dupes(site="b.example")
    assert get_short_urls(group) == ARTICLE_GROUP


@pytest.mark.parametrize("digest_date", ["2019-01-01", "2020-01-03", "2021-01-01"])
def test_clustering_does_not_merge_articles_through_digest(index, digest_date):
    articles = [generate_text(seed) for seed in range(4)]
    index.add([make_record(number, text, date=f"2020-01-0{number + 1}") for number, text in enumerate(articles)])
    index.add(make_record("digest", "\n".join(articles), date=digest_date))

    groups = index.dupes(relations=FULL_COPY_RELATIONS)

    sorted_groups = sorted(sorted(get_short_urls(group)) for group in groups)
    assert sorted_groups == [[f"news/{number}", "news/digest"] for number in range(4)]


def test_clustering_is_not_transitive(index):
    paragraphs = [generate_text(seed, 60) for seed in range(8)]
    # Each page has two of its three paragraphs in common with the next page.
    records = [
        make_record(start, " ".join(paragraphs[start : start + 3]), site=f"{start}.example", date=f"202{start}-01-01")
        for start in range(6)
    ]
    index.add(records)

    groups = index.dupes()

    assert sorted(get_short_urls(group) for group in groups) == [["0/0", "1/1"], ["2/2", "3/3"], ["4/4", "5/5"]]


def test_clustering_keeps_group_intact_if_older_page_contains_it(index):
    chapter = generate_text(2)
    versions = [
        make_record(f"v{seed}", replace_random_words(chapter, seed, 0.02), date=f"202{seed}-01-01") for seed in range(3)
    ]
    index.add(make_record("manual", f"{generate_text(1, 900)}\n{chapter}", date="2019-01-01"))
    index.add(versions)

    (group,) = index.dupes()

    assert sorted(get_short_urls(group)) == ["news/v0", "news/v1", "news/v2"]
    assert [(hit.url, hit.relation) for hit in group.beside] == [("https://news.example/manual", "excerpt")]


def test_dupes_splits_pages_of_one_site_by_subject(default_index):
    def make_command_record(command, version, *, head="", origin=SHOP_ORIGIN):
        text = f"Use tool {command} for this. {generate_text(1)} {generate_text(version, 5)}"
        title = f"tool {command} {version}.0"
        return make_html_record(f"{version}/{command}", head=head, text=text, title=title, origin=origin)

    default_index.add([make_command_record(command, version) for command in ("bugs", "docs") for version in (1, 2)])
    group_paths = sorted(get_page_paths(group) for group in default_index.dupes())
    assert group_paths == [["1/bugs", "2/bugs"], ["1/docs", "2/docs"]]

    # An explicit relation filter disables the split.
    assert [len(group.pages) for group in default_index.dupes(relations=["near-duplicate"])] == [4]

    # A page is not split from its canonical page, nor from pages of another site.
    canonicalized_record = make_command_record("docs", 3, head=build_canonical_link("/1/bugs"))
    other_site_record = make_command_record("docs", 4, origin="https://tools.example")
    default_index.add([canonicalized_record, other_site_record])
    group_paths = [sorted(get_page_paths(group)) for group in default_index.dupes()]
    assert ["1/bugs", "2/bugs", "3/docs", "4/docs"] in group_paths


@pytest.fixture
def crawled_index(index, http_server):
    """An index of a crawled site that serves /list and /print with and without a query string."""
    link_paths = ["/list", "/list?sort=price", "/old", "/oak", "/print", "/print?from=home"]
    links = "".join(f'<a href="{path}">more</a>' for path in link_paths)
    print_html = build_canonical_link("/old") + make_html("Oak", replace_random_words(generate_text(2), 1, 0.03))
    http_server["/"] = make_html("Shop", generate_text(0)) + links
    http_server["/list"] = http_server["/list?sort=price"] = make_html("Chairs", generate_text(1))
    http_server["/oak"] = make_html("Oak", generate_text(2))
    http_server["/old"] = make_redirect("/oak")
    http_server["/print"] = http_server["/print?from=home"] = print_html
    index.crawl(http_server.get_url("/"))
    return index


def test_repeated_urls_are_group_members(crawled_index, http_server):
    list_group, oak_group = crawled_index.dupes()

    assert get_page_paths(list_group) == ["list", "list?sort=price"]
    assert list_group.status == "open"
    assert list_group.members[0].relation == "identical"
    assert list_group.members[0].repeat_of == http_server.get_url("/list")
    assert get_page_paths(oak_group) == ["oak", "print", "print?from=home"]
    assert oak_group.status == "handled"

    # Filters apply to repeated URLs as they do to pages.
    assert [get_page_paths(group)[0] for group in crawled_index.dupes(relations=["identical"])] == ["list", "print"]
    assert crawled_index.dupes(relations=["near-duplicate"]) == [oak_group]
    assert crawled_index.dupes(scope="across") == []


def test_repeated_urls_appear_in_text_and_html_output(crawled_index, location, run_cli, tmp_path):
    output = run_cli("dupes", "--db", location).stdout
    assert "?sort=price  [repeat]" in output
    assert "(3 pages, handled)" in output
    assert "1 open, 1 handled." in output

    report_path = tmp_path / "groups.html"
    run_cli("dupes", "--db", location, "--html", report_path)
    assert "print?from=home" in report_path.read_text()


def test_repeated_url_leaves_group_when_its_content_changes(crawled_index, http_server):
    _, oak_group = crawled_index.dupes()

    http_server["/list?sort=price"] = make_html("Cheap chairs", generate_text(3))
    crawled_index.crawl(http_server.get_url("/"), restart=True)

    assert crawled_index.dupes() == [oak_group]
