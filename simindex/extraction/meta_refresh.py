"""Detection of client-side redirects by a Refresh header or a `<meta http-equiv="refresh">` element."""

import re

from simindex.extraction.extractor import extract_content
from simindex.extraction.links import get_base_url, resolve_url

MAX_REFRESH_DELAY_SECONDS = 60
"""A later refresh ends an idle session or reloads the page, and is not a redirect."""
MAX_REDIRECT_PAGE_BYTES = 400
"""The maximum UTF-8 size of the main text of a page that only announces a redirect."""

_REFRESH_PATTERN = re.compile(
    r"\s*(?P<delay>\d[\d.]*)(?:\s*[;,]|\s)\s*(?:url\s*=\s*)?"
    r"""(?:'(?P<single_quoted>[^']*)|"(?P<double_quoted>[^"]*)|(?P<unquoted>.*))""",
    re.I | re.S,
)


def find_refresh_redirect(url: str, html: str, refresh_header: str, charset: str) -> tuple[str, bool] | None:
    """Return the target URL of the page's refresh and whether it is immediate, or None if it is not a redirect.

    The first refresh with a valid target decides. A delayed refresh counts only on a placeholder page, so that an
    article is not replaced by the page that follows it.

    Args:
        url: The URL of the page.
        html: The decoded page.
        refresh_header: The value of the Refresh header, or an empty string.
        charset: The page's encoding, in which the target's query string is percent-encoded.
    """
    import turbohtml

    document = turbohtml.parse(html, positions=False, scripting=True)
    document_base_url = get_base_url(url, document)
    refreshes = [(url, refresh_header)]
    for element in document.select("meta[http-equiv=refresh i]"):
        refreshes.append((document_base_url, element.attr("content") or ""))

    for base_url, refresh_value in refreshes:
        refresh_match = _REFRESH_PATTERN.match(refresh_value)
        if not refresh_match:
            continue
        reference = refresh_match["single_quoted"] or refresh_match["double_quoted"] or refresh_match["unquoted"]
        target_url = resolve_url(base_url, reference, charset) if reference else None
        if not target_url:
            continue
        # Browsers ignore the fractional part of the delay.
        delay_seconds = float(refresh_match["delay"].partition(".")[0])
        is_immediate = delay_seconds == 0
        if is_immediate or (delay_seconds <= MAX_REFRESH_DELAY_SECONDS and is_redirect_placeholder(url, html)):
            return target_url, is_immediate
        return None
    return None


def is_redirect_placeholder(url: str, html: str) -> bool:
    """Return whether the page at `url` has so little main text that a redirect from it should be followed."""
    return len(extract_content(url, html, "html").text.encode()) <= MAX_REDIRECT_PAGE_BYTES
