"""Measure the cost of a repeated `sync`, and the speedup from fetching many hosts concurrently.

The site directory holds a real site's HTML, such as /usr/share/doc/postgresql-doc-15/html. nginx serves it on loopback.
"""

import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from arguments import create_parser

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.support.http_server import MockHttpServer, MockResponse, make_sitemap
from tests.support.samples import generate_text, make_html

RESPONSE_DELAY_SECONDS = 0.2
PAGES_PER_HOST = 5
NGINX_CONFIG_TEMPLATE = """
daemon off; master_process off; pid {directory}/nginx.pid; events {{}}
http {{
    types {{ text/html html; application/xml xml; }}
    log_format brief '$status $uri';
    access_log {directory}/access.log brief;
    client_body_temp_path {directory}; proxy_temp_path {directory}; fastcgi_temp_path {directory};
    uwsgi_temp_path {directory}; scgi_temp_path {directory};
    server {{ listen 127.0.0.1:{port}; root "{site_directory}"; location = /sitemap.xml {{ root {directory}; }} }}
}}
"""


def time_simindex(location, *arguments):
    """Return the seconds that simindex takes with `arguments`. Raise CalledProcessError if any page fails."""
    command = [sys.executable, "-m", "simindex", "--db", location, *arguments]
    start_time = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start_time


@contextmanager
def run_nginx(site_directory, directory):
    """Serve `site_directory`, with the configuration, logs and sitemap in `directory`. Yield the base URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    config_path = directory / "nginx.conf"
    config_path.write_text(NGINX_CONFIG_TEMPLATE.format(directory=directory, site_directory=site_directory, port=port))
    with subprocess.Popen(["nginx", "-e", directory / "error.log", "-c", config_path]) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def benchmark_repeated_sync(site_directory, directory):
    location = directory / "site.db"
    access_log_path = directory / "access.log"
    options_by_run = {"first sync": [], "second sync": [], "with --recheck 0": ["--recheck", "0"]}
    with run_nginx(site_directory, directory) as base_url:
        page_paths = sorted(site_directory.rglob("*.html"))
        urls = [f"{base_url}/{quote(path.relative_to(site_directory).as_posix())}" for path in page_paths]
        (directory / "sitemap.xml").write_text(make_sitemap(*urls))
        time_simindex(location, "watch", "add", f"{base_url}/sitemap.xml")
        print(f"{len(urls):,} pages behind nginx, in a sitemap without lastmod")
        durations = []
        for name, options in options_by_run.items():
            access_log_path.write_text("")
            seconds = time_simindex(location, "sync", *options)
            durations.append(seconds)
            log_lines = access_log_path.read_text().splitlines()
            status_counts = Counter(line.split()[0] for line in log_lines if line.endswith(".html"))
            print(
                f"  {name:17} {seconds:6.2f} s  {seconds / durations[0]:4.0%} of the first"
                f"  {status_counts['200']:5,} bodies  {status_counts['304']:5,} not modified"
            )


def build_delayed_response(request):
    html = make_html("A page", generate_text(request.headers["Host"] + request.path))
    return MockResponse(html, delay_seconds=RESPONSE_DELAY_SECONDS)


def benchmark_concurrency(directory, host_count, serial_page_count):
    """Compare the default concurrency on `host_count` loopback hosts with fetching `serial_page_count` serially."""
    with ExitStack() as stack:
        servers = [
            stack.enter_context(MockHttpServer({"*": build_delayed_response}, host=f"127.0.1.{host_number}"))
            for host_number in range(1, host_count + 1)
        ]
        urls = [server.get_url(f"/{page_number}") for page_number in range(PAGES_PER_HOST) for server in servers]
        print(f"{host_count} hosts that respond in {RESPONSE_DELAY_SECONDS * 1000:.0f} ms; times include startup")
        runs = [("serial", urls[:serial_page_count], ["--concurrency", "1"]), ("default", urls, [])]
        rates = []
        for name, run_urls, options in runs:
            url_list_path = directory / f"{name}.txt"
            url_list_path.write_text("\n".join(run_urls))
            seconds = time_simindex(directory / f"{name}.db", "add", "--urls", url_list_path, *options)
            rates.append(len(run_urls) / seconds)
            print(f"  {name:17} {seconds:6.2f} s  {len(run_urls):5,} pages  {rates[-1] / rates[0]:5.1f} times as fast")


def main():
    parser = create_parser(__doc__, requires_data=False)
    parser.add_argument("site_directory", type=Path)
    parser.add_argument("--hosts", type=int, default=200, help="number of loopback hosts, at most 255")
    parser.add_argument("--serial-pages", type=int, default=200, help="number of pages to fetch serially")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        benchmark_repeated_sync(arguments.site_directory.resolve(), Path(directory))
        benchmark_concurrency(Path(directory), arguments.hosts, arguments.serial_pages)


if __name__ == "__main__":
    main()
