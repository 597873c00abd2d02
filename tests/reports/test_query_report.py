"""The reports of `query --html` and `compare --html`."""

import re

import pytest

from simindex import Index
from tests.support.samples import generate_text, make_record

SOURCE_TEXTS = [generate_text(f"source {number}", word_count) for number, word_count in enumerate((300, 100, 100))]


def list_marked_texts(html):
    return [text.strip() for text in re.findall(r"</a>([^<]*)(?:<i [^<]*</i>)?</mark>", html)]


@pytest.mark.parametrize("top", [1, 10])
def test_query_report_marks_every_source_before_reposts(run_cli, top):
    reposts = [make_record("repost", SOURCE_TEXTS[0], site=f"site{number}.example") for number in range(45)]
    with Index() as index:
        index.add([*reposts, make_record("second", SOURCE_TEXTS[1]), make_record("third", SOURCE_TEXTS[2])], jobs=1)

    html = run_cli("query", "-", "--top", top, "--html", "-", input="\n".join(SOURCE_TEXTS)).stdout

    assert list_marked_texts(html) == SOURCE_TEXTS
    assert html.count('<div class="member">') == max(top, len(SOURCE_TEXTS))


def test_cross_compare_report_opens_with_row_for_each_query(run_cli, tmp_path):
    texts_by_name = {"a": SOURCE_TEXTS[0], "b&c": SOURCE_TEXTS[1], "d": SOURCE_TEXTS[1], "short": "Too short."}
    for name, text in texts_by_name.items():
        (tmp_path / f"{name}.txt").write_text(text)

    html = run_cli("query", *sorted(tmp_path.glob("*.txt")), "--cross-compare", "--html", "-").stdout

    rows = re.findall(r'<th scope="row"><a href="#(q\d)"><bdi>(.*?)</bdi>', html.partition("<section")[0])
    assert rows == [("q4", "short.txt"), ("q2", "b&amp;c.txt"), ("q3", "d.txt"), ("q1", "a.txt")]


@pytest.mark.parametrize("arguments", [(), ("--html", "-")], ids=["terminal", "html"])
def test_compare_gives_no_relation_for_short_text(run_cli, tmp_path, arguments):
    path = tmp_path / "short.txt"
    path.write_text("Too short.")

    output = run_cli("compare", path, path, *arguments).stdout

    assert "not judged" in output.lower()
    assert "Neither is a copy" not in output
