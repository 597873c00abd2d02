"""Reading pages saved by the SingleFile browser extension."""

import base64
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simindex.formats import singlefile
from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.sources.reader import read_sources
from tests.formats.helpers import build_singlefile_html
from tests.support.samples import generate_text

MAX_SPLIT_OFFSET = 120


@pytest.mark.parametrize("image_megabytes", [0, 18])
def test_singlefile_uses_saved_url_and_date_at_any_image_size(run_cli, write_file, image_megabytes):
    image_base64 = base64.b64encode(random.Random(1).randbytes(image_megabytes * 1024 * 1024)).decode()
    html = build_singlefile_html(f'<img src="data:image/png;base64,{image_base64}"><p>{generate_text(1)}</p>')
    path = write_file(html, "saved/a.html")

    outcome = run_cli("add", path.parent, "--json").rows[0]
    [page] = run_cli("show", path, "--json").rows

    assert outcome["url"] == "https://town.example/a"
    assert page["site"] == "town.example"
    assert page["date"].startswith("2024-03-25")
    assert page["text"] == generate_text(1)


@given(split_offsets=st.lists(st.integers(0, MAX_SPLIT_OFFSET)))
def test_singlefile_strips_base64_data_across_chunk_boundaries(split_offsets):
    html = b'a<img src="data:image/png;base64,QUJDREVGRw==">b;base64 c<i style="url(data:x;base64,QUJD)">d'
    boundaries = [0, *sorted(split_offsets), len(html) + MAX_SPLIT_OFFSET]
    chunks = (html[start:end] for start, end in pairwise(boundaries))

    stripped_html = b"".join(singlefile._strip_base64_data(chunks))

    assert stripped_html == b'a<img src="data:image/png,">b;base64 c<i style="url(data:x,)">d'


def test_singlefile_url_is_ignored_in_fetched_page(http_server):
    """A site must not be able to store a page under the URL of another site."""
    http_server["/a"] = build_singlefile_html(f"<p>{generate_text(1)}</p>")
    url = http_server.get_url("/a")

    [page] = read_sources([url], ReadOptions())

    assert isinstance(page, RawPage)
    assert page.url == url
