"""Describe the public interface of the imported simindex: PYTHONPATH=CHECKOUT python interface.py > interface.toml

Each `describe_` function returns one table of interface.toml, as a mapping from a name to the names that it has.
test_interface.py calls the same functions on the current code.
"""

import csv
import inspect
import json
import sys
from collections import defaultdict
from contextlib import chdir
from dataclasses import fields, is_dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args, get_origin, get_type_hints

import click
from click.testing import CliRunner

sys.path.insert(0, str(Path(__file__).parents[2]))
import simindex
from simindex.cli import cli
from tests.support.app_server import serve_index
from tests.support.http_server import MockHttpServer, MockResponse
from tests.support.samples import generate_text, make_html, make_record, write_json_lines

ENVIRONMENT_VARIABLES = {
    "simindex": ["SIMINDEX_DB", "SIMINDEX_TOKEN"],
    "output": ["NO_COLOR", "LC_ALL", "LC_MESSAGES", "LANG"],
    "proxies": ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"],
    "certificates": ["SSL_CERT_FILE", "SSL_CERT_DIR"],
    "credentials": ["NETRC", "PGPASSWORD"],
}
"""Listed by hand from docs/, because libraries read most of them."""

OPAQUE_FIELDS = {"tf", "metadata", "hreflang", "counts", "removed", "stored", "simindex"}
"""JSON objects whose keys are data or internal state, and not field names."""


def get_public_objects():
    """Return each name in `simindex.__all__` and each public `Index` method, with its object."""
    methods = {f"Index.{name}": value for name, value in vars(simindex.Index).items() if not name.startswith("_")}
    return {name: getattr(simindex, name) for name in simindex.__all__} | methods


def get_parameters(function):
    return [parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"]


def describe_python_names():
    """Return the fields of each dataclass, and the parameters of every other public callable."""
    return {
        name: [member.name for member in (fields(value) if is_dataclass(value) else get_parameters(value))]
        for name, value in get_public_objects().items()
    }


def describe_positional_parameters():
    parameter_names = {
        name: [parameter.name for parameter in get_parameters(value) if parameter.kind != parameter.KEYWORD_ONLY]
        for name, value in get_public_objects().items()
    }
    return {name: names for name, names in parameter_names.items() if names}


def describe_attributes():
    """Return the properties, exception attributes and base classes, and the methods of `Index.section`'s result."""
    attributes = {"Index": [name for name in ("__enter__", "__exit__") if hasattr(simindex.Index, name)]}
    for name, value in get_public_objects().items():
        if is_dataclass(value):
            attributes[name] = [key for key, member in inspect.getmembers(value) if isinstance(member, property)]
        elif inspect.isclass(value) and issubclass(value, Exception):
            attributes[name] = list(vars(value("resource", "reason")))
            attributes[f"{name} bases"] = [base.__name__ for base in value.__mro__[1:-2]]
    with TemporaryDirectory() as directory, simindex.Index(Path(directory, "index.db")) as index:
        index.add(make_record("a"))
        section = index.section("news.example")
        attributes["Index.section()"] = ["has"] if section.has(next(index.list())) else []
    return {name: names for name, names in attributes.items() if names}


def get_literal_values(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [value for argument in get_args(annotation) for value in get_literal_values(argument)]


def describe_error_codes():
    return {"SimindexError.code": get_literal_values(get_type_hints(simindex.SimindexError)["code"])}


def describe_field_values():
    """Return the values of each enumerated dataclass field other than `code`."""
    return {
        f"{name}.{field_name}": values
        for name, value in get_public_objects().items()
        if is_dataclass(value)
        for field_name, annotation in get_type_hints(value).items()
        if field_name != "code" and (values := get_literal_values(annotation))
    }


def walk_commands(command=cli, path="simindex"):
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from walk_commands(subcommand, f"{path} {name}")


def describe_commands():
    return {
        path: sorted(
            flag
            for parameter in command.get_params(click.Context(command, **cli.context_settings))
            if isinstance(parameter, click.Option) and not parameter.hidden
            for flag in parameter.opts + parameter.secondary_opts
        )
        for path, command in walk_commands()
    }


def describe_choices():
    """Return the values of each option and argument that takes a fixed set."""
    choices = {}
    for path, command in walk_commands():
        for position, parameter in enumerate(command.params, 1):
            if isinstance(parameter.type, click.Choice):
                label = parameter.opts[0] if isinstance(parameter, click.Option) else f"argument {position}"
                choices[f"{path} {label}"] = list(parameter.type.choices)
    return choices


def collect_json_fields(values_by_label):
    """Return the field names of each JSON value by its path, such as "query hits coverage"."""
    field_names = defaultdict(dict)

    def visit_value(path, value):
        if isinstance(value, list):
            for item in value:
                visit_value(path, item)
        elif isinstance(value, dict):
            field_names[path] |= dict.fromkeys(value)
            for name, child in value.items():
                if name not in OPAQUE_FIELDS:
                    visit_value(f"{path} {name}", child)

    for label, value in values_by_label.items():
        visit_value(label, value)
    return {path: list(names) for path, names in field_names.items()}


def build_sample_records():
    """Return an original, a copy with one changed word on another site, and an unrelated page."""
    words = generate_text(1).split()
    copy_text = " ".join([*words[:50], "changed", *words[51:]])
    return [
        make_record("a", generate_text(1), label="one"),
        make_record("b", copy_text, site="b.example", label="one"),
        make_record("c", label="two"),
    ]


def describe_http_api():
    """Return the tables `http` (each route's parameters) and `responses` (the fields of actual responses)."""
    original, copy, unrelated = build_sample_records()
    request_bodies = {
        "/api/add": {"pages": [copy, make_record("short", "Short.")]},
        "/api/query": {"url": original["url"], "passages": True},
        "/api/compare": {"a": {"url": original["url"]}, "b": {"url": copy["url"]}, "passages": True},
        "/api/sites/mark": {"site": "news.example", "standing": "own", "names": ["News"]},
        "/api/cases/mark": {"ids": [1], "status": "confirmed", "note": "Reviewed"},
        "/api/remove": {"urls": [unrelated["url"]]},
    }
    responses = {}
    with (
        TemporaryDirectory() as directory,
        serve_index(Path(directory, "index.db"), [original, unrelated], writable=True) as client,
    ):
        specification = client.get("/api/openapi.json").json()
        for path, body in request_bodies.items():
            responses[f"POST {path}"] = client.post(path, json=body).raise_for_status().json()
        for path in "/api/search", "/api/sites", "/api/cases", "/api/stats", "/api/health":
            query = {"q": original["text"].split()[0]} if path == "/api/search" else {}
            responses[f"GET {path}"] = client.get(path, params=query).raise_for_status().json()
        responses["error"] = client.post("/api/query", json={"url": "no-such-key"}).json()

    def resolve_schema(schema):
        schema = schema.get("items", schema)
        name = schema.get("$ref", "").rpartition("/")[2]
        return specification["components"]["schemas"].get(name, {}).get("properties", {})

    parameters = {}
    for path, operations in specification["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            content = operation.get("requestBody", {}).get("content", {})
            properties = resolve_schema(content.get("application/json", {}).get("schema", {}))
            parameters[route] = [*(parameter["name"] for parameter in operation.get("parameters", ())), *properties]
            for name, schema in properties.items():
                if nested_properties := resolve_schema(schema):
                    parameters[f"{route} {name}"] = list(nested_properties)
    return {"http": parameters, "responses": collect_json_fields(responses)}


def run_command(*arguments, records=(), exit_code=0):
    """Run a command on index.db in the working directory, with `records` as JSON Lines on stdin. Return stdout."""
    stdin = "\n".join(map(json.dumps, records))
    result = CliRunner().invoke(cli, ["--db", "index.db", *arguments], input=stdin, catch_exceptions=False)
    assert result.exit_code == exit_code, f"simindex {' '.join(arguments)}: {result.output}"
    return result.stdout


def describe_command_output():
    """Run every command that prints JSON or CSV, and return the tables `json` and `csv`."""
    json_rows, csv_columns = defaultdict(list), {}

    def record_json(label, *arguments, **options):
        json_rows[label] += map(json.loads, run_command(*arguments, "--json", **options).splitlines())

    def record_csv(label, text):
        csv_columns[label] = next(csv.reader(text.removeprefix("\ufeff").splitlines()))

    records = build_sample_records()
    original_url, copy_url, _ = (record["url"] for record in records)
    words, footer = generate_text(1).split(), generate_text("footer", 40)
    kettle_page = make_html("Kettle", generate_text("kettle"))
    shop_menu = "<nav><a href='/kettle'>Item</a><a href='/kettle?x=1'>Item</a></nav>"
    responses = {
        "/forbidden": MockResponse(status=403),
        "/": make_html("Shop", generate_text("shop", 60)) + shop_menu,
        "/kettle": kettle_page,
        "/kettle?x=1": MockResponse(kettle_page, headers={"X-Robots-Tag": "noindex"}),
    }
    with TemporaryDirectory() as directory, chdir(directory), MockHttpServer(responses) as server:
        record_json("add", "add", server.get_url("/forbidden"), exit_code=1)
        record_json("failed", "list", "--failed")
        run_command("remove", server.get_url("/forbidden"))
        record_json("add", "add", "-", records=records)
        record_json("crawl", "crawl", server.get_url(), "--host-concurrency", "1")
        run_command("add", "-", records=[make_record("excerpt", generate_text(1, 100), site="excerpt.example")])
        articles = [
            make_record(number, f"{generate_text(('article', number))}\n{footer}", site="c.example")
            for number in range(5)
        ]
        run_command("add", "-", records=articles)

        record_json("topics", "topics", "train", "-", records=records)
        record_json("topics-list", "topics", "list")
        topics_csv = run_command("topics", "export")
        Path("topics.csv").write_text(topics_csv)
        record_csv("topics export", topics_csv)
        record_json("topics-load", "topics", "load", "topics.csv")
        record_json("classify", "topics", "classify", original_url)

        record_json("query", "query", original_url, "--passages")
        record_json("query", "query", "-", "--passages", records=[{"text": articles[0]["text"]}])
        record_json("related", "query", "-", "--related", records=[{"text": " ".join(sorted(words))}])
        record_json("skipped", "query", "-", records=[{"text": "Short."}])
        record_json("error", "query", "no-such-file", exit_code=1)
        record_json("extract-error", "extract", "no-such-file", exit_code=1)
        record_json("classify-error", "topics", "classify", "no-such-file", exit_code=1)
        record_csv("query", run_command("query", original_url, "--csv"))
        record_json("compare", "compare", original_url, copy_url, "--passages")
        record_json("compare", "compare", articles[0]["url"], articles[1]["url"], "--passages")
        record_json("extract", "extract", original_url, "--summary")
        record_json("dupes", "dupes")
        record_csv("dupes", run_command("dupes", "--csv"))
        record_json("between", "dupes", "--between", "news.example", "b.example")
        record_csv("dupes --between", run_command("dupes", "--between", "news.example", "b.example", "--csv"))
        record_json("search", "search", words[0])

        write_json_lines(
            Path("rows.jsonl"), {"text": generate_text(1)}, {"text": generate_text(1)}, {"title": "No text"}
        )
        record_json("dedupe", "dedupe", "rows.jsonl", "--out", "kept.jsonl", "--removed", "removed.jsonl", exit_code=3)
        json_rows["dedupe-removed"] = list(map(json.loads, Path("removed.jsonl").read_text().splitlines()))
        Path("rows.csv").write_text(f"id,text\n1,{generate_text(1)}\n2,{generate_text(1)}\n")
        run_command("dedupe", "rows.csv", "--out", "kept.csv", "--removed", "removed.csv")
        record_csv("dedupe --removed", Path("removed.csv").read_text())

        Path("watched").mkdir()
        Path("watched/copy.txt").write_text(generate_text(1))
        record_json("watch-add", "watch", "add", "watched")
        record_json("sync", "sync", "--verbose")
        record_json("remove", "remove", "watched/copy.txt")
        record_json("watch-add", "watch", "add", server.get_url(), "--crawl")
        record_json("watch-list", "watch", "list")
        record_json("watch-remove", "watch", "remove", server.get_url(), "watched")

        record_json("sites-mark", "sites", "mark", "news.example", "own", "--name", "News")
        record_json("sites", "sites")
        record_json("sync-cases", "sync")
        run_command("add", "-", records=[make_record("d", generate_text(1), site="d.example")])
        record_csv("sync", run_command("sync", "--csv", "--lang", "en"))
        record_json("cases", "cases")
        record_csv("cases", run_command("cases", "--csv", "--lang", "en"))
        record_json("cases-mark", "cases", "mark", "1", "confirmed")

        record_json("list", "list")
        record_json("show", "show", original_url, "--summary")
        record_json("versions", "show", original_url, "--versions")
        for command in "stats", "check", "reindex":
            record_json(command, command)
        record_json("prune", "prune", "--keep", "0")
        json_rows["export"] = list(map(json.loads, run_command("export", "--site", "c.example").splitlines()))
    return {"json": collect_json_fields(json_rows), "csv": csv_columns}


def describe_interface():
    return {
        "python": describe_python_names(),
        "positional": describe_positional_parameters(),
        "attributes": describe_attributes(),
        "values": describe_field_values(),
        "codes": describe_error_codes(),
        "commands": describe_commands(),
        "choices": describe_choices(),
        **describe_http_api(),
        **describe_command_output(),
    }


def main():
    print("# The public interface of this release. Later releases may add to it.")
    for table_name, table in (describe_interface() | {"environment": ENVIRONMENT_VARIABLES}).items():
        print(f"\n[{table_name}]")
        for name, members in table.items():
            print(f'"{name}" = "{" ".join(members)}"')


if __name__ == "__main__":
    main()
