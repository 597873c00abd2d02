"""A scriptable HTTP server on the loopback interface.

Example:
    with MockHttpServer() as server:
        server["/a"] = "<p>A page</p>"
        server["/b"] = MockResponse(status=301, headers={"Location": "/a"})
        server["/c"] = [MockResponse(status=503), "<p>Recovered</p>"]
        server["/d"] = lambda request: f"<p>{request.headers['User-Agent']}</p>"
        httpx.get(server.get_url("/a"))
        assert server.requested_paths == ["/a"]
"""

import socketserver
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler

_SHUTDOWN_POLL_INTERVAL_SECONDS = 0.01


@dataclass
class MockResponse:
    """A scripted response. A `body` that is an iterable of bytes is streamed, and may be infinite."""

    body: str | bytes | Iterable[bytes] = b""
    status: int = 200
    headers: dict[str, str | list[str]] = field(default_factory=dict)
    """A list value sends the header once for each of its items."""
    delay_seconds: float = 0.0


@dataclass
class RecordedRequest:
    """A request that the server received."""

    path: str
    headers: Message
    time: float
    """The time of arrival, on the monotonic clock."""
    client_port: int
    status: int | None = None
    """The status of the response, or None while it is pending."""


class MockHttpServer(dict):
    """A server that is also its routing table. A key is a path with its query string, or "*" for any other path.

    A value is a body, a MockResponse, a function from a RecordedRequest to either, or a list of those. A list is
    served in order, and its last item repeats. A request that matches the ETag or Last-Modified header gets 304.

    Args:
        routes: The initial routing table.
        host: The loopback address to listen on.
        tls: A server-side SSLContext, to serve HTTPS.
    """

    def __init__(self, routes=(), *, host="127.0.0.1", tls=None):
        super().__init__(routes)
        self.requests = []
        self.max_concurrent_requests = 0
        self.closing = threading.Event()
        self._active_request_count = 0
        self._lock = threading.Lock()
        self._server = _TcpServer((host, 0), _RequestHandler)
        self._server.mock_server = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.netloc = f"{host}:{self._server.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[_SHUTDOWN_POLL_INTERVAL_SECONDS], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def get_url(self, path="/"):
        """Return the http:// URL of `path` on this server."""
        return f"http://{self.netloc}{path}"

    @property
    def requested_paths(self):
        """The paths of `requests`, in order of arrival."""
        return [request.path for request in self.requests]

    def handle_request(self, request):
        """Record `request`, and return its MockResponse after that response's delay."""
        with self._lock:
            self.requests.append(request)
            self._active_request_count += 1
            self.max_concurrent_requests = max(self.max_concurrent_requests, self._active_request_count)
            route = self._select_route(request.path)

        response = route(request) if callable(route) else route
        if not isinstance(response, MockResponse):
            response = MockResponse(response)
        self.closing.wait(response.delay_seconds)
        with self._lock:
            self._active_request_count -= 1

        if _is_not_modified(request, response):
            response = MockResponse(status=304, headers=response.headers)
        request.status = response.status
        return response

    def _select_route(self, path):
        """Return the routing table's value for `path`. From a list, consume the next item unless it is the last."""
        route = self.get(path, self.get("*", MockResponse("Not found", 404)))
        if isinstance(route, list):
            return route.pop(0) if len(route) > 1 else route[0]
        return route


def make_sitemap(*entries, index=False):
    """Return a sitemap, or a sitemap index if `index` is true. Each entry is a URL or a (URL, lastmod) pair."""
    root_tag, entry_tag = ("sitemapindex", "sitemap") if index else ("urlset", "url")
    elements = []
    for entry in entries:
        if isinstance(entry, str):
            url, lastmod_element = entry, ""
        else:
            url, lastmod_element = entry[0], f"<lastmod>{entry[1]}</lastmod>"
        elements.append(f"<{entry_tag}><loc>{url.replace('&', '&amp;')}</loc>{lastmod_element}</{entry_tag}>")
    namespace = "http://www.sitemaps.org/schemas/sitemap/0.9"
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<{root_tag} xmlns="{namespace}">{"".join(elements)}</{root_tag}>'


def make_redirect(location, status=302):
    """Return a response that redirects to `location`."""
    return MockResponse(status=status, headers={"Location": location})


def _is_not_modified(request, response):
    """Return whether `request` carries a validator of `response`. If-None-Match takes precedence."""
    if "If-None-Match" in request.headers:
        request_header, response_header = "If-None-Match", "ETag"
    else:
        request_header, response_header = "If-Modified-Since", "Last-Modified"
    return response_header in response.headers and request.headers[request_header] == response.headers[response_header]


class _TcpServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        mock_server = self.server.mock_server
        if mock_server.closing.is_set():
            self.close_connection = True
            return
        request = RecordedRequest(self.path, self.headers, time.monotonic(), client_port=self.client_address[1])
        response = mock_server.handle_request(request)

        body = response.body.encode() if isinstance(response.body, str) else response.body
        if isinstance(body, bytes):
            chunks, framing_headers = [body], {"Content-Length": str(len(body))}
        else:
            chunks, framing_headers = body, {"Connection": "close"}

        self.send_response(response.status)
        self._send_headers({"Content-Type": "text/html", **framing_headers, **response.headers})
        for chunk in chunks:
            if mock_server.closing.is_set():
                break
            self.wfile.write(chunk)

    def log_message(self, *_):
        """Disable the access log on standard error."""

    def _send_headers(self, headers):
        for name, values in headers.items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, value)
        self.end_headers()
