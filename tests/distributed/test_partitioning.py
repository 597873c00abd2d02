"""Expansion of sources on the client, and their division among tasks."""

from urllib.parse import urlsplit

from simindex.distributed.partitioning import expand_sources, partition_by_host
from simindex.models.options import ReadOptions
from simindex.models.sources import FileSource, SeedUrl, UrlList
from tests.support.samples import make_record, write_json_lines


def test_partition_by_host_assigns_each_host_to_one_partition():
    hosts = ["a.example", "www.a.example", "b.example", "c.example"]
    seeds = [SeedUrl(f"https://{host}/{number}") for number in range(5) for host in hosts]
    seeds += [SeedUrl(f"https://web.archive.org/web/2020/https://{host}/") for host in hosts]

    partitions = partition_by_host(seeds, worker_count=2)

    assert [{urlsplit(seed.url).hostname for seed in partition} for partition in partitions] == [
        {"a.example", "www.a.example", "web.archive.org"},
        {"b.example", "c.example"},
    ]


def test_expand_sources_reads_no_file_and_downloads_no_archive(http_server, tmp_path):
    records_path = write_json_lines(tmp_path / "a.jsonl", make_record(1))
    url_list_path = tmp_path / "urls.txt"
    url_list_path.write_text(http_server.get_url("/b.warc.gz"))
    sources = [records_path, http_server.get_url("/a.jsonl"), UrlList(url_list_path)]

    items = list(expand_sources(sources, ReadOptions()))

    assert [type(item) for item in items] == [FileSource, SeedUrl, SeedUrl]
    assert http_server.requested_paths == []
