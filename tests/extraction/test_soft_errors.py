"""Detection of captcha, login, consent and error pages that are served with status 200."""

import json

import pytest

from simindex.extraction.extractor import extract_content
from simindex.extraction.soft_errors import detect_soft_error
from simindex.models.pages import ExtractedContent
from tests.support.http_server import make_redirect
from tests.support.samples import DATA_DIRECTORY, generate_text, make_html

EXTRA_PARAGRAPH = "<p>The owner of the site has chosen these settings, and may change them again at any time.</p>"


@pytest.mark.parametrize(
    ("html", "expected_kind"),
    [
        ("<title>Just a moment...</title><noscript>Enable JavaScript and cookies to continue</noscript>", "captcha"),
        ("<h1>town.example</h1><p>Verify you are human by completing the action below.</p>", "captcha"),
        ("<title>安全验证</title><p>请拖动滑块完成拼图</p>", "captcha"),
        ("<h2>环境异常</h2><p>当前环境异常，完成验证后即可继续访问。</p>", "captcha"),
        (
            "<title>Sign in | Town Crier</title><form><label>Email</label><a href=/r>Forgot password?</a></form>",
            "login",
        ),
        ("<p>You must be logged in to view this page.</p>", "login"),
        ("<title>提示信息 - 河湾论坛</title><p>抱歉，您尚未登录，没有权限访问该版块</p>", "login"),
        (
            "<title>404 Not Found</title><h1>Not Found</h1><p>The requested URL was not found on this server.</p>",
            "error",
        ),
        ("<title>Town Crier</title><h1>Oops</h1><p>Sorry, the page you’re looking for has moved or gone.</p>", "error"),
        ("<title>502 Bad Gateway</title><center><h1>502 Bad Gateway</h1></center><hr>nginx", "error"),
        ("<title>河湾网</title><p>很抱歉，您访问的页面不存在或已被删除。</p><p>5秒后返回首页</p>", "error"),
        ("<p>该内容已被发布者删除</p>", "error"),
    ],
)
def test_detect_soft_error_reports_kind_of_page(html, expected_kind):
    content = extract_content("https://town.example/1.html", html, "html")
    assert expected_kind in detect_soft_error(content)


@pytest.mark.parametrize(
    ("title", "text"),
    [
        ("Why captchas are getting harder", "Sites ask you to verify you are human more often than they did."),
        ("Captcha", "A captcha is a puzzle that tells people from programs. Most of them now watch the mouse instead."),
        (
            "404 Not Found",
            "This status code means that a server has nothing at an address. Caches may keep the answer.",
        ),
        ("A kinder error page", 'The library now shows "The page you are looking for is out on loan" for dead links.'),
        ("警方提醒防范验证码骗局", "骗子发来短信，要求请输入验证码。警方提醒市民不要转发。"),
        (
            "图书馆新系统上线",
            "读者登录后即可查看借阅记录，也可以在线续借图书。新系统下周一起试运行，旧的借书证继续有效。",
        ),
        (
            "Ferry times",
            "The night ferry leaves at eleven from the north quay until spring.\nPlease log in to comment.",
        ),
        ("Sign in", "Please sign in. " + "The night ferry has carried bakers across the estuary. " * 30),
        ("Before you continue", "Check the tide table, since the path is under water for four hours a day. " * 20),
        ("Consent", "In law, consent is an agreement that is freely given. A banner must offer a way to refuse it."),
        ("", ""),
    ],
)
def test_detect_soft_error_accepts_article_with_similar_wording(title, text):
    assert detect_soft_error(ExtractedContent(title, text)) is None


@pytest.mark.parametrize(
    ("file_name", "expected_kind"),
    [("interstitial-consent.html", "consent"), ("interstitial-proof-of-work.html", "captcha")],
)
@pytest.mark.parametrize("extra_paragraph_count", [0, 8])
def test_interstitial_is_rejected_by_add_query_and_compare(
    run_cli, http_server, file_name, expected_kind, extra_paragraph_count
):
    html = (DATA_DIRECTORY / file_name).read_text()
    html = html.replace("</main>", EXTRA_PARAGRAPH * extra_paragraph_count + "</main>")
    http_server.update({"/a": html, "/b": html})
    first_url, second_url = http_server.get_url("/a"), http_server.get_url("/b")

    add_result = run_cli("add", first_url, "--json", status=1)
    query_result = run_cli("query", first_url, "--json", status=1)
    compare_result = run_cli("compare", first_url, second_url, status=1)

    assert add_result.rows[0]["code"] == f"{expected_kind}-page"
    assert query_result.rows[0]["code"] == f"{expected_kind}-page"
    assert expected_kind in compare_result.stderr
    assert run_cli("stats", "--json").rows[0]["pages"] == 0


@pytest.mark.parametrize(
    ("response", "expected_code"),
    [
        (make_redirect("/"), "leads-elsewhere"),
        (make_html("页面不存在", "您访问的页面不存在，请返回首页看看别的内容吧。"), "error-page"),
        (make_html("Just a moment...", "Checking your browser before you access the site."), "captcha-page"),
    ],
    ids=["redirect-to-home-page", "not-found", "captcha"],
)
def test_query_reports_soft_error_instead_of_empty_result(run_cli, http_server, response, expected_code):
    http_server.update({"/": make_html("Home", generate_text(1)), "/story": response})
    run_cli("add", http_server.get_url("/"))

    result = run_cli("query", http_server.get_url("/story"), "--json", status=1)

    assert result.rows[0]["code"] == expected_code


@pytest.mark.parametrize(
    ("title", "text", "expected_code"),
    [
        (
            "Hang on",
            "Your browser is computing a proof of work, which keeps automated crawlers from overloading the server.\n"
            "The calculation takes a few seconds, and the page then opens by itself.",
            "captcha-page",
        ),
        ("Security Checkpoint", "We're verifying your browser\nWebsite owner? Click here to fix", "captcha-page"),
        ("One moment, please", "Please wait while your request is being verified.", "captcha-page"),
        ("河湾网", "正在检测您的浏览器，以确认访问来自真人。计算需要几秒钟，完成后将自动跳转。", "captcha-page"),
        (
            "Town Crier",
            "We and our 214 partners store cookies on your device and process personal data for personalised ads.\n"
            "Select “Agree” to go on to the site. Consent can be withdrawn at any time in the privacy settings.",
            "consent-page",
        ),
        (
            "Willkommen",
            "Wir und unsere Partner verwenden Cookies für Werbung und Tracking.\nKlicken Sie auf Zustimmen.",
            "consent-page",
        ),
        ("温馨提示", "我们和合作伙伴使用Cookie提供个性化广告。点击“同意”即表示您接受隐私条款。", "consent-page"),
    ],
)
def test_detect_soft_error_recognizes_interstitial_by_vocabulary(title, text, expected_code):
    assert detect_soft_error(ExtractedContent(title, text)) == expected_code


@pytest.mark.parametrize(
    "content",
    [
        ExtractedContent("Bot checks", "From today your browser solves a puzzle. Wait a few seconds.", "2024-03-05"),
        ExtractedContent("How to pass a check", "Enable JavaScript in your browser, and wait for the challenge."),
        ExtractedContent("Cookie policy", "We use cookies for ads. Click accept to agree, or change the settings."),
        ExtractedContent("Bake sale", "We accept cookies and cakes until Friday. Choose a table in the hall."),
        ExtractedContent("Scrapers", "I put a bot check on my server. My code makes your browser wait a moment."),
        ExtractedContent("新规出台", "记者了解到，网站使用Cookie投放广告前，须让我们点击同意隐私条款。"),
    ],
)
def test_detect_soft_error_accepts_article_with_interstitial_vocabulary(content):
    assert detect_soft_error(content) is None


LOGIN_HTML = "<p>Please log in to view your account, your orders and the addresses that you have saved.</p>"


@pytest.mark.parametrize(
    ("html", "expected_codes"),
    [(f"<html><title>Sign in</title>{LOGIN_HTML}</html>", ["login-page"]), (LOGIN_HTML, [None])],
    ids=["document", "fragment"],
)
def test_add_checks_record_only_if_it_is_whole_document(run_cli, tmp_path, html, expected_codes):
    records_path = tmp_path / "pages.jsonl"
    records = [{"id": "a", "html": html}, {"id": "b", "text": generate_text(1)}]
    records_path.write_text("\n".join(map(json.dumps, records)))

    rows = run_cli("add", records_path, "--json").rows

    assert [row.get("code") for row in rows if row["url"] == "a"] == expected_codes


def test_mail_that_asks_to_log_in_is_read(run_cli, tmp_path):
    mailbox_path = tmp_path / "inbox.mbox"
    mailbox_path.write_text(
        "From bank@town.example Tue Mar  5 10:00:00 2024\nFrom: bank@town.example\nSubject: Sign in\n"
        f"Content-Type: text/html\n\n<html><title>Sign in</title>{LOGIN_HTML}</html>\n"
    )

    assert "Please log in" in run_cli("extract", mailbox_path).stdout
