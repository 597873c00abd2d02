"""Tests for rendering JavaScript pages in Chromium."""

import shutil
from importlib.util import find_spec

import httpx
import pytest
import turbohtml

from simindex.fetching import browser
from simindex.models.options import ReadOptions
from simindex.sources.reader import SourceReader, read_sources
from tests.conftest import require_dependency
from tests.fetching.helpers import fetch_single, make_discovered_url
from tests.support.http_server import MockHttpServer, MockResponse, make_redirect
from tests.support.samples import generate_text

APP_SHELL_HTML = '<html><body><div id="app"></div><script src="app.js"></script></body></html>'
APP_SCRIPT = "fetch('data.json').then(r => r.json()).then(d => app.textContent = d.join(''))"
APP_DATA_JSON = '["河边", "粮仓"]'
JAVASCRIPT_HEADERS = {"Content-Type": "text/javascript"}
PUBLIC_IP = "93.184.216.34"

requires_browser = pytest.mark.usefixtures("render_source")


@pytest.fixture(autouse=True)
def disabled_sandbox(monkeypatch):
    """Disable Chromium's sandbox, which is unavailable to root and in most containers."""
    monkeypatch.setenv("SIMINDEX_NO_SANDBOX", "1")


@pytest.fixture(scope="module")
def render_source():
    """A function that renders one source and returns its result. All tests share one browser process."""
    has_chromium = any(map(shutil.which, browser._BROWSER_EXECUTABLES))
    require_dependency(find_spec("playwright") and has_chromium, "Playwright and Chromium")
    with SourceReader(ReadOptions(render=True)) as reader:
        yield lambda source: next(reader.read_sources([source]))


def get_first_element_text(page):
    return turbohtml.parse(page.content.decode()).select_one("body > *").text


def make_script_response(script):
    return MockResponse(script, headers=JAVASCRIPT_HEADERS)


@requires_browser
def test_render_keeps_link_header(http_server):
    http_server["/"] = MockResponse("<p>A chair.</p>", headers={"Link": "</main>; rel=canonical"})

    (page,) = read_sources([http_server.get_url()], ReadOptions(render=True))

    assert page.directives.canonical == http_server.get_url("/main")


def test_render_loads_subresources_from_server_or_local_directory(http_server, tmp_path):
    http_server["/"] = APP_SHELL_HTML
    http_server["/app.js"] = make_script_response(APP_SCRIPT)
    http_server["/data.json"] = APP_DATA_JSON
    (tmp_path / "a.html").write_text(APP_SHELL_HTML)
    (tmp_path / "app.js").write_text(APP_SCRIPT)
    (tmp_path / "data.json").write_text(APP_DATA_JSON, encoding="utf-8")

    pages = list(read_sources([http_server.get_url(), tmp_path / "a.html"], ReadOptions(render=True)))

    assert len(pages) == 2
    for page in pages:
        assert "河边粮仓" in page.content.decode()


@requires_browser
def test_render_blocks_requests_from_public_page_to_private_address(http_server):
    """The mock transport gets the client's requests. `http_server` would get any that the browser sent directly."""
    http_server["*"] = "secret"
    private_url = http_server.get_url()
    websocket_url = f"ws://{http_server.netloc}/"
    # The word "refused" is split, so that it occurs in the page only if the error handler runs.
    script = f"""
        fetch('{private_url}', {{mode: 'no-cors'}}).catch(() => document.body.append('re', 'fused'));
        fetch('/go');
        new WebSocket('{websocket_url}');
        new Image().src = '{private_url}';
        navigator.sendBeacon('{private_url}');
        open('{private_url}');
        new Worker(URL.createObjectURL(new Blob(["new WebSocket('{websocket_url}')"])));
    """
    requested_hosts = []

    def handle_request(request):
        requested_hosts.append(request.url.host)
        if request.url.path == "/go":
            return httpx.Response(302, headers={"Location": private_url})
        return httpx.Response(200, html=f'<body><iframe src="{private_url}"></iframe><script>{script}</script>')

    transport = httpx.MockTransport(handle_request)
    with SourceReader(ReadOptions(render=True), resolver=lambda _: [PUBLIC_IP], transport=transport) as reader:
        [page] = reader.read_sources(["http://town.example/"])

    assert b"refused" in page.content
    assert requested_hosts == [PUBLIC_IP, PUBLIC_IP]  # The page and /go.
    assert http_server.requests == []


def test_render_without_browser_reports_missing_dependency(tmp_path, monkeypatch):
    (tmp_path / "a.html").write_text(APP_SHELL_HTML)
    monkeypatch.setenv("PATH", "")

    failure = fetch_single(tmp_path, render=True)

    assert failure.reason.startswith("--render needs")


@pytest.mark.parametrize(
    ("meta_tag", "content_type"),
    [("<meta charset=gb2312>", "text/html"), ("", "text/html; charset=GBK")],
    ids=["meta-charset", "header-charset"],
)
def test_render_uses_page_encoding_for_scripts_and_links(render_source, http_server, meta_tag, content_type):
    script = "app.innerHTML = '<p>河边的粮仓<a href=/s?q=渡口></a>'"
    http_server["/"] = MockResponse(meta_tag + APP_SHELL_HTML, headers={"Content-Type": content_type})
    http_server["/app.js"] = make_script_response(script.encode("gbk"))

    page = render_source(http_server.get_url())

    assert get_first_element_text(page) == "河边的粮仓"
    assert b"/s?q=%B6%C9%BF%DA" in page.content


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_render_shares_cookies_between_redirect_page_and_scripts(render_source, http_server, host):
    http_server["/go"] = MockResponse(status=302, headers={"Location": "/", "Set-Cookie": "gate=1"})
    http_server["/"] = MockResponse(APP_SHELL_HTML, headers={"Set-Cookie": "page=2; HttpOnly"})
    http_server["/app.js"] = MockResponse(
        f"document.cookie = 'own=4'; {APP_SCRIPT}", headers={**JAVASCRIPT_HEADERS, "Set-Cookie": "script=3"}
    )
    http_server["/data.json"] = lambda request: f'["{request.headers["Cookie"]}"]'

    page = render_source(http_server.get_url("/go").replace("127.0.0.1", host))

    echoed_cookies = set(get_first_element_text(page).split("; "))
    assert echoed_cookies == {"gate=1", "page=2", "script=3", "own=4"}


def test_script_redirect_is_followed_unless_robots_txt_forbids_it(render_source, http_server):
    article_text = generate_text(1)

    def serve_article(request):
        if request.headers["Cookie"] != "seen=1":
            return MockResponse(status=403)
        return f"<p>{article_text}</p>"

    http_server["/go"] = "<script>document.cookie = 'seen=1'; location.replace('/a')</script><p>One moment</p>"
    http_server["/a"] = serve_article

    page = render_source(http_server.get_url("/go"))

    assert page.url == http_server.get_url("/a")
    assert page.aliases == (http_server.get_url("/go"),)
    assert page.has_temporary_redirect is True
    assert get_first_element_text(page).split() == article_text.split()

    http_server["/robots.txt"] = "User-agent: *\nDisallow: /a"
    assert render_source(make_discovered_url(http_server, "/go")).code == "robots"


def test_script_redirect_loop_reaches_redirect_limit(render_source, http_server):
    # HTTP redirects use up most of the limit, since each script redirect takes a slow rendering.
    for hop in range(9):
        http_server[f"/{hop}"] = make_redirect(f"/{hop + 1}")
    http_server["/9"] = "<script>location.reload()</script>"

    assert render_source(http_server.get_url("/0")).code == "bad-redirect"


def test_script_redirect_from_article_is_ignored(render_source, http_server):
    http_server["/"] = f"<p>{generate_text(1)}</p><script>location = '/advert'</script>"

    page = render_source(http_server.get_url())

    assert page.url == http_server.get_url()
    assert http_server.requested_paths == ["/"]


def test_render_resolves_module_imports_against_redirect_target(render_source, http_server):
    http_server["/"] = APP_SHELL_HTML.replace("<script", "<script type=module")
    http_server["/app.js"] = make_redirect("/v2/app.js")
    http_server["/v2/app.js"] = make_script_response("import text from './text.js'; app.textContent = text")
    http_server["/v2/text.js"] = make_script_response("export default '粮仓'")

    page = render_source(http_server.get_url())

    assert get_first_element_text(page) == "粮仓"


def test_render_loads_style_sheets(render_source, http_server):
    http_server["/"] = """<body><p id=app></p><link rel=stylesheet href=a.css onload="app.append('Styled')">"""
    http_server["/a.css"] = MockResponse("p {}", headers={"Content-Type": "text/css"})

    page = render_source(http_server.get_url())

    assert get_first_element_text(page) == "Styled"


def test_render_supports_cross_origin_request_from_worker(render_source, http_server):
    api_response = MockResponse("mill", headers={"Access-Control-Allow-Origin": "*"})
    with MockHttpServer({"/": api_response}) as api_server:
        app_script = "new Worker('w.js').onmessage = event => app.textContent = event.data"
        worker_script = f"fetch('{api_server.get_url()}').then(r => r.text()).then(postMessage)"
        http_server["/"] = APP_SHELL_HTML
        http_server["/app.js"] = make_script_response(app_script)
        http_server["/w.js"] = make_script_response(worker_script)

        page = render_source(http_server.get_url())

    assert get_first_element_text(page) == "mill"


@pytest.mark.parametrize("mode", ["open", "closed"])
def test_render_flattens_shadow_tree_in_slot_order(render_source, http_server, mode):
    http_server["/"] = f"""<body><p id=host><b slot=b>three</b><i slot=a>two</i><u>unshown</u></p><script>
        host.attachShadow({{mode: '{mode}'}}).innerHTML = 'one <slot name=a></slot> <slot name=b>x</slot>'</script>"""

    page = render_source(http_server.get_url())

    assert get_first_element_text(page) == "one two three"


@requires_browser
@pytest.mark.parametrize(
    ("variable_value", "error_message", "expected_sandbox_states", "expected_reason"),
    [
        ("", "out of memory", [True, True], "Chromium did not start"),
        ("", "No usable sandbox!", [True], "SIMINDEX_NO_SANDBOX=1"),
        ("0", "No usable sandbox!", [True], "SIMINDEX_NO_SANDBOX=1"),
        ("1", "out of memory", [False, False], "Chromium did not start"),
    ],
)
def test_browser_launch_disables_sandbox_only_on_request(
    tmp_path, monkeypatch, variable_value, error_message, expected_sandbox_states, expected_reason
):
    arguments_log = tmp_path / "log"
    fake_chromium = tmp_path / "chromium"
    fake_chromium.write_text(f'#!/bin/sh\necho "$@" >> {arguments_log}\necho {error_message} >&2\nexit 1')
    fake_chromium.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SIMINDEX_NO_SANDBOX", variable_value)
    page_paths = [tmp_path / "a.html", tmp_path / "b.html"]
    for page_path in page_paths:
        page_path.write_text(APP_SHELL_HTML)

    failures = list(read_sources(page_paths, ReadOptions(render=True)))

    assert [expected_reason in failure.reason for failure in failures] == [True, True]
    sandbox_states = ["--no-sandbox" not in arguments for arguments in arguments_log.read_text().splitlines()]
    assert sandbox_states == expected_sandbox_states
