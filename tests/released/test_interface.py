"""A program that follows a release's docs keeps working: every name in the release's interface.toml still exists."""

import base64
import os
import pty
import re
import shutil
import ssl
import subprocess
import tomllib
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

import simindex
from simindex import Index, ReadOptions
from tests.conftest import CLI_COMMAND, require_dependency
from tests.released.interface import ENVIRONMENT_VARIABLES, describe_interface
from tests.support.http_server import MockHttpServer
from tests.support.samples import generate_text, make_html, make_record

INTERFACES = {
    path.parent.name: {
        table_name: {name: members.split() for name, members in table.items()}
        for table_name, table in tomllib.loads(path.read_text()).items()
    }
    for path in sorted(Path(__file__).parent.glob("*/interface.toml"))
}
TABLES = [(version, name) for version, tables in INTERFACES.items() for name in tables if name != "environment"]
PAGE_HTML = make_html("Ferry", generate_text("ferry"))


@pytest.fixture(scope="module")
def current_interface():
    interface = describe_interface()
    # 0.1.0 lists routes without their methods.
    for route, parameters in list(interface["http"].items()):
        interface["http"].setdefault(route.partition(" ")[2], parameters)
    return interface


@pytest.mark.parametrize(("version", "table_name"), TABLES)
def test_released_names_still_exist(current_interface, version, table_name):
    expected, actual = INTERFACES[version][table_name], current_interface[table_name]
    assert expected
    assert expected.keys() - actual.keys() == set()
    if table_name == "positional":
        assert {name: actual[name][: len(members)] for name, members in expected.items()} == expected
    else:
        missing_members = [
            (name, member) for name, members in expected.items() for member in members if member not in actual[name]
        ]
        assert missing_members == []


def test_released_environment_variables_each_have_a_test():
    source = Path(__file__).read_text()
    tables = [ENVIRONMENT_VARIABLES, *(interface.get("environment", {}) for interface in INTERFACES.values())]
    variables = {variable for table in tables for group in table.values() for variable in group}
    assert {variable for variable in variables if f'"{variable}"' not in source} == set()


@pytest.fixture
def environment(monkeypatch):
    """Return `monkeypatch`, with the documented variables unset. SIMINDEX_DB still names a temporary index."""
    for variable in {variable for group in ENVIRONMENT_VARIABLES.values() for variable in group} - {"SIMINDEX_DB"}:
        monkeypatch.delenv(variable, raising=False)
        monkeypatch.delenv(variable.lower(), raising=False)
    return monkeypatch


@pytest.fixture
def certificate_path(tmp_path):
    """A self-signed certificate for 127.0.0.1, alone in a hashed directory. Its key is `tmp_path`/key.pem."""
    require_dependency(shutil.which("openssl"), "openssl")
    (tmp_path / "certificates").mkdir()
    request_command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
        " -out certificates/server.pem -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
        " -addext keyUsage=digitalSignature,keyCertSign"
    )
    for command in request_command, "openssl rehash certificates":
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    return tmp_path / "certificates" / "server.pem"


@pytest.fixture
def https_url(certificate_path, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path, tmp_path / "key.pem")
    with MockHttpServer({"/": PAGE_HTML}, tls=context) as server:
        yield f"https://{server.netloc}/"


def fetch_error_code(url):
    """Fetch `url`, and return the error code, or None on success."""
    return next(simindex.extract(url, options=ReadOptions(retries=0))).code


def test_db_variable_selects_default_index(environment, tmp_path, run_cli):
    record = make_record("a")
    with Index(tmp_path / "selected.db") as index:
        index.add(record)
    environment.setenv("SIMINDEX_DB", str(tmp_path / "selected.db"))
    assert [row["url"] for row in run_cli("list", "--json").rows] == [record["url"]]
    with Index() as index:
        assert index.stats().pages == 1


def test_token_variable_protects_server(environment):
    token = "token-for-this-test-only"
    environment.setenv("SIMINDEX_TOKEN", token)
    command = [*CLI_COMMAND, "serve", "--writable", "--port", "0", "--jobs", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            health_url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0] + "/api/health"
            assert httpx.get(health_url, timeout=60).status_code == 401
            assert httpx.get(health_url, headers={"Authorization": f"Bearer {token}"}, timeout=60).status_code == 200
        finally:
            process.terminate()


def test_no_color_variable_disables_escape_sequences(environment):
    def read_terminal_output():
        controller, terminal = pty.openpty()
        output = b""
        with subprocess.Popen([*CLI_COMMAND, "list"], stdout=terminal), os.fdopen(controller, "rb", 0) as stream:
            os.close(terminal)
            # Linux signals the end of a pseudoterminal's output with EIO.
            with suppress(OSError):
                while chunk := stream.read(4096):
                    output += chunk
        assert b"news.example" in output
        return output

    with Index() as index:
        index.add(make_record("a"))
    environment.setenv("TERM", "xterm")
    assert b"\x1b[" in read_terminal_output()
    environment.setenv("NO_COLOR", "1")
    assert b"\x1b[" not in read_terminal_output()


@pytest.mark.parametrize("variable", ["LC_ALL", "LC_MESSAGES", "LANG"])
def test_locale_variable_selects_report_language(environment, variable, run_cli):
    with Index() as index:
        index.add(make_record("a"))
    assert '<html lang="en' in run_cli("dupes", "--html", "-").stdout
    environment.setenv(variable, "zh_CN.UTF-8")
    assert '<html lang="zh' in run_cli("dupes", "--html", "-").stdout


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "ALL_PROXY"])
def test_proxy_variable_routes_http_requests(environment, variable):
    with MockHttpServer({"/": PAGE_HTML}) as server, MockHttpServer({"*": PAGE_HTML}) as proxy:
        environment.setenv(variable, proxy.get_url(""))
        assert fetch_error_code(server.get_url()) is None
        assert proxy.requested_paths == [server.get_url()]
        assert server.requested_paths == []

        environment.setenv("NO_PROXY", "127.0.0.1")
        assert fetch_error_code(server.get_url()) is None
        assert proxy.requested_paths == [server.get_url()]
        assert server.requested_paths == ["/"]


def test_https_proxy_variable_routes_https_requests(environment, https_url, certificate_path):
    environment.setenv("SSL_CERT_FILE", str(certificate_path))
    assert fetch_error_code(https_url) is None
    # The mock server rejects CONNECT, so the request fails exactly if it goes to the proxy.
    with MockHttpServer() as proxy:
        environment.setenv("HTTPS_PROXY", proxy.get_url(""))
        assert fetch_error_code(https_url) == "proxy"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_certificate_variable_adds_trust(environment, variable, https_url, certificate_path):
    assert fetch_error_code(https_url) == "bad-certificate"
    environment.setenv(variable, str(certificate_path if variable == "SSL_CERT_FILE" else certificate_path.parent))
    assert fetch_error_code(https_url) is None


def test_netrc_variable_selects_credentials_file(environment, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login reader password secret\n")
    environment.setenv("NETRC", str(tmp_path / "netrc"))
    with MockHttpServer({"/": PAGE_HTML}) as server, Index() as index:
        index.watch(server.get_url())
        index.sync()
    assert server.requests[-1].headers["Authorization"] == f"Basic {base64.b64encode(b'reader:secret').decode()}"


def test_pgpassword_variable_supplies_password(environment, postgres_location):
    password = urlsplit(postgres_location).password
    location = postgres_location.replace(f":{password}@", "@")
    with pytest.raises(simindex.StoreError), Index(location) as index:
        index.open(create=True)
    environment.setenv("PGPASSWORD", password)
    with Index(location) as index:
        assert [outcome.status for outcome in index.add(make_record("a"))] == ["added"]
