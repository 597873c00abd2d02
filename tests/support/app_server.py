"""Sample pages, and a simindex server that runs on loopback in a thread of the test process."""

import threading
from contextlib import contextmanager

import httpx

from simindex import Index
from simindex.server.app import IndexServer
from simindex.server.settings import ServerSettings
from tests.support.samples import generate_text, make_record

SERVER_TIMEOUT_SECONDS = 60

STORY_TEXT = "\n".join(generate_text(f"story {part}", 100) for part in range(6))
CHINESE_NEWS_TEXT = (
    "古镇的图书馆上周重新开放，修缮工程前后用了两年时间。馆内新增了三间阅览室和一个儿童书屋，藏书超过八万册。"
    "馆长说，老房子的木梁和天井都按原样保留，只更换了屋顶和电线。从下个月起，图书馆每逢周五开放到晚上十点，"
    "乘坐夜航渡轮的居民也来得及借书。附近的学校已经开始预约参观，志愿者正在整理镇上老人捐赠的旧照片。"
)
SAMPLE_RECORDS = [
    make_record("ferry", STORY_TEXT, title="The night ferry", date="2024-01-05"),
    make_record(
        "repost",
        f"{generate_text('lead', 60)}\n{STORY_TEXT}",
        site="blog.example",
        title="A ferry at night",
        date="2024-02-01",
    ),
    make_record("古镇", CHINESE_NEWS_TEXT, site="zh.example", title="古镇图书馆", date="2024-03-01"),
    make_record("other", title="Harbour fees"),
]
FERRY_URL, REPOST_URL, TOWN_URL, OTHER_URL = (record["url"] for record in SAMPLE_RECORDS)


@contextmanager
def serve_index(location, pages=SAMPLE_RECORDS, port=0, **settings):
    """Add `pages` to the index at `location`, serve it, and yield an httpx client for the server.

    `settings` are passed to `ServerSettings`. The default `port` selects any free port.
    """
    ready_event = threading.Event()
    server_settings = ServerSettings(location=str(location), **settings)
    with Index(location) as index:
        index.add(pages, jobs=1)
        server = IndexServer(index, server_settings, "127.0.0.1", port, on_ready=lambda url: ready_event.set())
        server_thread = threading.Thread(target=server.run)
        server_thread.start()
        try:
            assert ready_event.wait(SERVER_TIMEOUT_SECONDS), f"the server at {server.url} did not start"
            with httpx.Client(base_url=server.url, timeout=SERVER_TIMEOUT_SECONDS, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            server_thread.join()
