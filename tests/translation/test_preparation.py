"""Obtaining and preparing a model. A tiny model and a loopback hub stand in for the real ones."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from simindex import ModelError
from simindex.translation import preparation
from simindex.translation.model import TranslationModel
from simindex.translation.preparation import CACHE_VARIABLE, MODEL_VARIABLE, prepare_model
from tests.conftest import CLI_COMMAND
from tests.support.http_server import MockResponse

MODEL_NAME = "example/tiny"


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache" / "translation"


@pytest.fixture
def source_directory(tmp_path, monkeypatch):
    """The directory of a tiny model, which is the configured one."""
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models

    directory = tmp_path / "tiny"
    directory.mkdir()
    vocabulary = [("<unk>", 0.0), ("▁Bridge", -11.0), ("▁bridge", -10.0), ("ing", -8.0), ("大桥", -12.0)]
    vocabulary += [(str(number), -13.0) for number in range(50)]
    Tokenizer(models.Unigram(vocabulary, unk_id=0)).save(str(directory / "tokenizer.json"))
    embeddings = np.random.default_rng(0).normal(size=(len(vocabulary), 8)).astype(np.float32)
    save_file({"embeddings.word_embeddings.weight": embeddings}, directory / "model.safetensors")
    monkeypatch.setenv(MODEL_VARIABLE, str(directory))
    return directory


@pytest.fixture
def hub_server(http_server, source_directory):
    for path in source_directory.iterdir():
        redirect = MockResponse(status=302, headers={"Location": f"/cdn/{path.name}"})
        http_server[f"/{MODEL_NAME}/resolve/main/{path.name}"] = redirect
        http_server[f"/cdn/{path.name}"] = MockResponse(path.read_bytes())
    return http_server


def run_compare(tmp_path, hub_url):
    """Run `compare --translations` with MODEL_NAME from `hub_url`. The hub client reads its settings on import."""
    path = tmp_path / "page.txt"
    path.write_text("The old bridge across the river opens again next spring, after three years of work.")
    environment = os.environ | {"HF_ENDPOINT": hub_url.rstrip("/"), "no_proxy": "*", MODEL_VARIABLE: MODEL_NAME}
    command = [*CLI_COMMAND, "compare", path, path, "--translations"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def list_directories(directory):
    return [path for path in directory.iterdir() if path.is_dir()]


def test_prepare_model_maps_terms_to_most_probable_token(source_directory):
    assert TranslationModel(prepare_model()).token_ids_by_term == {"bridge": 2, "大桥": 4}


def test_prepare_model_runs_once(source_directory):
    prepare_model()
    steps = []

    prepare_model(lambda *step: steps.append(step))

    assert steps == []


def test_prepare_model_repeats_for_changed_files(source_directory):
    first_directory = prepare_model()
    os.utime(source_directory / "model.safetensors", (0, 0))

    assert prepare_model() != first_directory


def test_prepare_model_leaves_nothing_after_interrupt(source_directory, cache_directory):
    def interrupt_last_step(description, completed, total):
        if completed == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prepare_model(interrupt_last_step)

    assert list_directories(cache_directory) == []


def test_prepare_model_removes_files_of_killed_process(source_directory, cache_directory):
    model_directory = prepare_model()
    model_directory.rename(f"{model_directory}.partial-killed")

    prepare_model()

    assert list_directories(cache_directory) == [model_directory]


@pytest.mark.parametrize(
    ("file_name", "content"),
    [("model.safetensors", "truncated"), ("tokenizer.json", json.dumps({"model": {"vocab": {"bridge": 1}}}))],
)
def test_prepare_model_names_invalid_file(source_directory, file_name, content):
    (source_directory / file_name).write_text(content)

    with pytest.raises(ModelError, match=file_name):
        prepare_model()


def test_prepare_model_names_missing_file(source_directory):
    (source_directory / "model.safetensors").unlink()

    with pytest.raises(ModelError, match=r"model\.safetensors"):
        prepare_model()


def test_prepare_model_names_missing_directory(monkeypatch, tmp_path):
    monkeypatch.setenv(MODEL_VARIABLE, str(tmp_path / "missing"))

    with pytest.raises(ModelError, match="neither a directory nor"):
        prepare_model()


def test_prepare_model_names_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)

    with pytest.raises(ModelError, match=r"simindex\[translation\]"):
        prepare_model()


@pytest.mark.parametrize("file_name", [preparation.VECTORS_FILE, preparation.TOKENIZER_FILE])
def test_model_reports_damaged_cache(source_directory, file_name):
    model_directory = prepare_model()
    (model_directory / file_name).write_text("")

    with pytest.raises(ModelError, match="delete this directory"):
        TranslationModel(model_directory)


def test_command_downloads_only_on_first_use(hub_server, tmp_path):
    first_run = run_compare(tmp_path, hub_server.get_url("/"))
    second_run = run_compare(tmp_path, hub_server.get_url("/"))

    assert "Downloading model.safetensors" in first_run.stderr
    assert (second_run.returncode, second_run.stderr) == (0, "")
    assert hub_server.requested_paths.count("/cdn/model.safetensors") == 1


def test_command_reports_http_status(http_server, tmp_path):
    assert "returned HTTP status 404" in run_compare(tmp_path, http_server.get_url("/")).stderr


def test_command_reports_missing_network(tmp_path):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        result = run_compare(tmp_path, f"http://127.0.0.1:{closed_socket.getsockname()[1]}")

    assert result.returncode == 1
    assert "The first use needs the network" in result.stderr
