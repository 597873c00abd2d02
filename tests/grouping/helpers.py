"""Page builders for the grouping tests."""

from tests.support.samples import generate_text, make_html

SHOP_ORIGIN = "https://shop.example"


def build_canonical_link(url):
    return f'<link rel=canonical href="{url}">'


def build_hreflang_links(*languages):
    return "".join(f'<link rel=alternate hreflang="{language}" href="/{language}">' for language in languages)


def make_html_record(path, *, head="", text=None, year=2020, origin=SHOP_ORIGIN, title="Oak chair"):
    """Return a record of an HTML page. All records with the default `text` are duplicates of each other."""
    html = head + make_html(title, text or generate_text(1))
    return {"url": f"{origin}/{path}", "html": html, "date": f"{year}-01-01"}


def get_page_paths(group):
    """Return the URLs of `group` without their origins, with the representative first."""
    return [url.split("/", 3)[3] for url in group.pages]
