"""Reading email messages and mbox files."""

import base64
from email.message import EmailMessage
from itertools import batched, chain

import pytest

from simindex.formats import mail
from tests.support.samples import generate_chinese_text, generate_text

ENVELOPE_LINE = b"From desk@town.example Mon Mar 25 10:00:00 2024\n"
SUBJECT = "粮仓 and mill"
BODY_TEXT = f"河边的粮仓改成了图书馆。\n{generate_text(1, 60)}"


def build_message(text, message_id=1, **content_options):
    message = EmailMessage()
    message["From"] = "desk@town.example"
    message["To"] = "all@town.example"
    message["Subject"] = SUBJECT
    message["Date"] = "Mon, 25 Mar 2024 10:00:00 +0800"
    message["Message-ID"] = f"<{message_id}@town.example>"
    message.set_content(text, **content_options)
    return message


@pytest.mark.parametrize("charset", ["utf-8", "gb2312", "gb18030"])
@pytest.mark.parametrize("transfer_encoding", ["base64", "quoted-printable", "8bit"])
def test_mail_extracts_subject_date_and_text(extract_page, charset, transfer_encoding):
    message = build_message(BODY_TEXT, charset=charset, cte=transfer_encoding)
    message.add_attachment(b"\x89PNG", "image", "png", filename="mill.png")

    page = extract_page(bytes(message))

    assert page.title == SUBJECT
    assert page.date == "2024-03-25T10:00:00+08:00"
    assert page.text == BODY_TEXT


@pytest.mark.parametrize("line_ending", [b"\r\n", b"\r", b" \n"], ids=["crlf", "cr", "trailing space"])
@pytest.mark.parametrize(
    ("filename", "envelope_line"),
    [("a.eml", b""), ("a.mbox", b"From desk Mon Mar 25 10:00:00 2024\n")],
    ids=["eml", "mbox"],
)
def test_mail_decodes_base64_with_any_line_ending(extract_page, filename, envelope_line, line_ending):
    headers, _, body = bytes(build_message(BODY_TEXT, cte="base64")).partition(b"\n\n")
    header_section = (envelope_line + headers + b"\n").replace(b"\n", line_ending)
    empty_line = line_ending.lstrip(b" ")

    page = extract_page(header_section + empty_line + body.replace(b"\n", line_ending), filename)

    assert page.text == BODY_TEXT


def test_mail_with_placeholder_text_part_uses_html_part(extract_page):
    message = build_message("This message needs a program that shows HTML.")
    message.add_alternative(f"<title>Mill</title><article>{generate_text(1)}</article>", "html")
    assert extract_page(bytes(message)).text == generate_text(1)


def test_mail_without_text_lists_attachments_in_error(extract_page):
    message = build_message("")
    message.add_attachment(b"%PDF-", "application", "pdf", filename="稿件.pdf")
    assert "稿件.pdf" in extract_page(bytes(message)).error


def test_mail_exceeding_line_limit_is_rejected(extract_page, monkeypatch):
    monkeypatch.setattr(mail, "MAX_MAIL_LINE_COUNT", 100)
    message = build_message("A line\n" * 100)
    assert extract_page(bytes(message)).code == "over-limit"


def test_mail_line_limit_excludes_attachments(extract_page, monkeypatch):
    monkeypatch.setattr(mail, "MAX_MAIL_LINE_COUNT", 100)
    message = build_message(BODY_TEXT)
    message.add_attachment(bytes(50_000), "image", "png", filename="mill.png")
    assert extract_page(bytes(message)).text == BODY_TEXT


def test_mbox_yields_item_for_each_message(read_items):
    messages = [
        build_message(">From the desk\nFrom here on", message_id=1),
        build_message("", message_id=2),
        build_message(generate_chinese_text(1), message_id=3),
    ]
    mbox = b"\n".join(ENVELOPE_LINE + bytes(message) for message in messages)

    first_page, failure, last_page = read_items(mbox, "Inbox")

    assert first_page.url == "mid:1@town.example"
    assert first_page.row_number == 1
    assert first_page.content == "From the desk\nFrom here on"
    assert failure.status == "skipped"
    assert failure.reason == "message 2: the mail has no text"
    assert last_page.url == "mid:3@town.example"
    assert last_page.content == generate_chinese_text(1)


@pytest.mark.parametrize("subtypes", [("html", "plain"), ("plain", "html"), ("html", "html"), ("plain", "plain")])
def test_mail_mixed_parts_are_concatenated(extract_page, subtypes):
    message = build_message(generate_text(1), subtype=subtypes[0])
    message.add_attachment(generate_text(2), subtypes[1], disposition="inline")
    assert extract_page(bytes(message)).text == f"{generate_text(1)}\n{generate_text(2)}"


def test_mail_alternatives_inside_mixed_part_are_read_once(extract_page):
    message = build_message("See the HTML version.")
    message.add_alternative(f"<p>{generate_text(1)}</p>", "html")
    message.add_attachment(generate_text(2), disposition="inline")
    assert extract_page(bytes(message)).text == f"{generate_text(1)}\n{generate_text(2)}"


def test_mail_with_long_notice_as_text_part_uses_html_part(extract_page):
    message = build_message(generate_text(2, 60))
    message.add_alternative(f"<p>{generate_text(1, 300)}</p>", "html")
    assert extract_page(bytes(message)).text == generate_text(1, 300)


@pytest.mark.parametrize(
    ("charset", "codec"), [("UTF-7", "utf-7"), ("unicode-1-1-utf-7", "utf-7"), ("HZ-GB-2312", "hz")]
)
def test_mail_decodes_seven_bit_charset(extract_page, charset, codec):
    subject = base64.b64encode(SUBJECT.encode(codec)).decode()
    headers = f"Subject: =?{charset}?B?{subject}?=\nContent-Type: text/plain; charset={charset}\n\n"

    page = extract_page(headers.encode() + BODY_TEXT.encode(codec), "a.eml")

    assert page.title == SUBJECT
    assert page.text == BODY_TEXT


@pytest.mark.parametrize(
    ("header", "expected_date"),
    [
        ("Mon, 25 Mar 24 10:00:00 +0800", "2024-03-25T10:00:00+08:00"),
        ("5 Mar 98 10:00 GMT", "1998-03-05T10:00:00Z"),
        ("Sun, 05-Mar-100 10:00:00 -0500 (EST)", "2000-03-05T10:00:00-05:00"),
    ],
)
def test_mail_date_with_short_year_is_parsed(extract_page, header, expected_date):
    assert extract_page(f"Date: {header}\n\n{BODY_TEXT}", "a.eml").date == expected_date


def test_mbox_body_line_starting_with_from_does_not_split_message(read_items):
    text = "Opening hours\nFrom Monday at 10:30 we are open\nas usual."
    [page] = read_items(ENVELOPE_LINE + bytes(build_message(text)), "Inbox")
    assert page.content == text


@pytest.mark.parametrize("chunk_bytes", [1, 7, 100, 10_000])
def test_mbox_splitting_does_not_depend_on_chunk_size(chunk_bytes):
    message = b"Subject: Mill\n\nIt turns.\n>From here\n\n"
    remainder = message + 2 * (ENVELOPE_LINE + message)
    chunks = chain([ENVELOPE_LINE], map(bytes, batched(remainder, chunk_bytes, strict=False)))
    messages = [data.strip() for data in mail._split_mailbox(chunks)]
    assert messages == 3 * [b"Subject: Mill\n\nIt turns.\nFrom here"]


def test_mbox_oversized_message_is_rejected_before_its_end(monkeypatch):
    monkeypatch.setattr(mail, "MAX_DOCUMENT_BYTES", 100_000)
    body_chunks = iter([b"A line\n" * 1000] * 100)
    next_message = ENVELOPE_LINE + bytes(build_message(BODY_TEXT))
    messages = mail._split_mailbox(chain([ENVELOPE_LINE + b"Subject: Mill\n\n"], body_chunks, [next_message]))

    assert next(messages) is None
    assert next(body_chunks, None) is not None
    assert [data.strip() for data in messages] == [bytes(build_message(BODY_TEXT)).strip()]


def test_mail_short_html_message_is_kept_beside_long_disclaimer(extract_page):
    message = build_message(
        f"<div>合同已经寄出</div><hr><table><tr><td><p>{generate_text(1)}</p></table>", subtype="html"
    )
    assert extract_page(bytes(message)).text == f"合同已经寄出\n{generate_text(1)}"


@pytest.mark.parametrize("charset", ["gb2312", "iso-8859-1"])
def test_mail_in_utf8_ignores_wrong_charset(extract_page, charset):
    assert extract_page(f"Content-Type: text/plain; charset={charset}\n\n{BODY_TEXT}", "a.eml").text == BODY_TEXT
