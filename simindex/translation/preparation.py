"""The one-time conversion of a multilingual model into the static token vectors that are kept in the user's cache.

Only the model's input embeddings are used. They pair a word with its translation about as often as the output of
its best transformer layer does, so the model itself never runs.
"""

import os
import shutil
import tempfile
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray

from simindex.errors import ModelError
from simindex.text.normalization import normalize_text
from simindex.text.tokenizer import STOP_WORDS
from simindex.translation.download import ProgressCallback, download_model_files

DEFAULT_MODEL_NAME = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MODEL_VARIABLE = "SIMINDEX_TRANSLATION_MODEL"
"""The environment variable with the model's name on the hub, or its directory."""
CACHE_VARIABLE = "SIMINDEX_CACHE"
"""The environment variable that overrides the user's cache directory."""
TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "model.safetensors"
VECTORS_FILE = "vectors.npy"
TOKEN_WEIGHTS_FILE = "token_weights.npy"
LEXICON_FILE = "lexicon.json"
VECTOR_SIZE = 128

_FORMAT_VERSION = 1
"""Part of the cache key. Increment it whenever the same model yields other files."""
_REQUIRED_MODULES = ("filelock", "huggingface_hub", "py3langid", "safetensors", "tokenizers")
_EMBEDDINGS_TENSOR = "embeddings.word_embeddings.weight"
_WORD_START = "▁"
_UNSPACED_SCRIPTS_START = "\u2e80"
"""The first code point of Han characters and kana, whose words are tokens without `_WORD_START`."""
_COMMON_TOKEN_SURPRISAL = 7.5
"""A token whose negative log probability is at most this, such as an article, has the minimum weight."""
_RARE_TOKEN_SURPRISAL = 12.0
"""A token whose negative log probability is at least this has the weight 1."""
_MIN_TOKEN_WEIGHT = 0.05
_PREPARATION_STEP = "Preparing the translation model"


def prepare_model(on_progress: ProgressCallback = lambda description, completed, total: None) -> Path:
    """Return the directory of the prepared model, after downloading and converting it if it is not in the cache.

    The directory appears atomically, and concurrent processes prepare it only once. Raise ModelError if the extra is
    not installed, or if the model cannot be obtained or written.
    """
    if not all(map(find_spec, _REQUIRED_MODULES)):
        raise ModelError("translations", "this needs the extra: pip install 'simindex[translation]'")
    source = os.environ.get(MODEL_VARIABLE) or DEFAULT_MODEL_NAME
    source_directory = Path(source).expanduser()
    try:
        local_directory = source_directory if source_directory.is_dir() else None
        model_directory = _get_cache_directory() / _compute_cache_key(source, local_directory)
        if not model_directory.is_dir():
            _create_model_directory(source, local_directory, model_directory, on_progress)
    except OSError as error:
        raise ModelError(source, f"cannot prepare the translation model: {error}") from None
    return model_directory


def _get_cache_directory() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("simindex")).expanduser() / "translation"


def _compute_cache_key(source: str, local_directory: Path | None) -> str:
    """Hash the name of a model on the hub, or the path, size and modification time of a local model's files."""
    identity: list[object] = [source]
    if local_directory:
        paths = [local_directory.resolve() / file_name for file_name in (TOKENIZER_FILE, WEIGHTS_FILE)]
        identity = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return f"v{_FORMAT_VERSION}-{blake2b(repr(identity).encode(), digest_size=8).hexdigest()}"


def _create_model_directory(
    source: str, local_directory: Path | None, model_directory: Path, on_progress: ProgressCallback
) -> None:
    from filelock import FileLock

    model_directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(model_directory.with_suffix(".lock")):
        if model_directory.is_dir():
            return
        prefix = f"{model_directory.name}.partial-"
        for abandoned_directory in model_directory.parent.glob(f"{prefix}*"):
            shutil.rmtree(abandoned_directory)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=model_directory.parent) as temporary_name:
            temporary_directory = Path(temporary_name)
            if not local_directory:
                download_model_files(source, (TOKENIZER_FILE, WEIGHTS_FILE), temporary_directory, on_progress)
            output_directory = temporary_directory / "output"
            output_directory.mkdir()
            _convert_model(source, local_directory or temporary_directory, output_directory, on_progress)
            for path in output_directory.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            output_directory.rename(model_directory)


def _convert_model(source: str, input_directory: Path, output_directory: Path, on_progress: ProgressCallback) -> None:
    on_progress(_PREPARATION_STEP, 0, 3)
    tokens, log_probabilities, embeddings = _read_model(source, input_directory)
    on_progress(_PREPARATION_STEP, 1, 3)
    np.save(output_directory / VECTORS_FILE, _whiten_embeddings(embeddings).astype(np.float16))
    on_progress(_PREPARATION_STEP, 2, 3)
    np.save(output_directory / TOKEN_WEIGHTS_FILE, _compute_token_weights(tokens, log_probabilities))
    (output_directory / LEXICON_FILE).write_bytes(orjson.dumps(_build_lexicon(tokens, log_probabilities)))
    shutil.copyfile(input_directory / TOKENIZER_FILE, output_directory / TOKENIZER_FILE)
    on_progress(_PREPARATION_STEP, 3, 3)


def _read_model(source: str, directory: Path) -> tuple[list[str], NDArray[np.float32], NDArray[np.float32]]:
    """Return the tokens of the model in `directory`, with the log probability and the input embedding of each."""
    from safetensors import SafetensorError, safe_open

    try:
        tokens, log_probabilities = zip(
            *orjson.loads((directory / TOKENIZER_FILE).read_bytes())["model"]["vocab"], strict=True
        )
        probability_array = np.array(log_probabilities, np.float32)
    except ValueError, KeyError, TypeError:
        raise ModelError(source, f"{TOKENIZER_FILE} is not a SentencePiece Unigram tokenizer") from None
    try:
        with safe_open(directory / WEIGHTS_FILE, "numpy") as weights:
            embeddings = weights.get_tensor(_EMBEDDINGS_TENSOR)
    except (SafetensorError, TypeError) as error:
        raise ModelError(source, f"cannot read {_EMBEDDINGS_TENSOR} from {WEIGHTS_FILE}: {error}") from None
    if len(embeddings) < len(tokens):
        raise ModelError(source, f"{WEIGHTS_FILE} has {len(embeddings)} embeddings for {len(tokens)} tokens")
    return list(tokens), probability_array, embeddings[: len(tokens)].astype(np.float32, copy=False)


def _whiten_embeddings(embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return unit vectors of the first VECTOR_SIZE principal components of `embeddings`, scaled to equal variance.

    This suppresses the few directions that dominate the raw cosines, such as language and frequency.
    """
    embeddings -= embeddings.mean(axis=0)
    variances, components = np.linalg.eigh(embeddings.T @ embeddings)
    vectors: NDArray[np.float32] = embeddings @ (components[:, -VECTOR_SIZE:] / np.sqrt(variances[-VECTOR_SIZE:]))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def _compute_token_weights(tokens: list[str], log_probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return how informative each token is, from 0 for punctuation and special tokens to 1 for a rare word."""
    weights = np.interp(-log_probabilities, (_COMMON_TOKEN_SURPRISAL, _RARE_TOKEN_SURPRISAL), (_MIN_TOKEN_WEIGHT, 1))
    has_content = np.array([any(map(str.isalnum, token)) for token in tokens]) & (log_probabilities < 0)
    return (weights * has_content).astype(np.float32)


def _build_lexicon(tokens: list[str], log_probabilities: NDArray[np.float32]) -> dict[str, int]:
    """Return the id of the most probable token for each term that is a whole token, such as "▁Berlin" for "berlin"."""
    token_ids = [
        token_id
        for token_id in np.argsort(-log_probabilities, kind="stable").tolist()
        if tokens[token_id].startswith(_WORD_START) or tokens[token_id] >= _UNSPACED_SCRIPTS_START
    ]
    lexicon: dict[str, int] = {}
    for token_id in token_ids:
        term = str(normalize_text(tokens[token_id].removeprefix(_WORD_START)))
        if len(term) > 1 and term[0].isalpha() and term not in STOP_WORDS:
            lexicon.setdefault(term, token_id)
    return lexicon
