"""The prepared model: its tokenizer, and a static vector and a weight for each token."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
import orjson
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from simindex.errors import ModelError
from simindex.translation.preparation import (
    LEXICON_FILE,
    TOKEN_WEIGHTS_FILE,
    TOKENIZER_FILE,
    VECTORS_FILE,
    prepare_model,
)

type FloatArray = NDArray[np.float32]
type IndexArray = NDArray[np.intp]


class EncodedTexts(NamedTuple):
    """The tokens of several texts, concatenated. Tokens without a weight, such as punctuation, are omitted."""

    token_ids: IndexArray
    boundaries: IndexArray
    """The index of each text's first token, followed by the total."""


class TranslationModel:
    """Token vectors in which a word is close to its translations. Instances are thread-safe.

    Attributes:
        token_weights: How informative each token is, from 0 to 1.
    """

    def __init__(self, directory: Path) -> None:
        """Load the files that `prepare_model` wrote to `directory`. Raise ModelError if one is damaged."""
        from tokenizers import Tokenizer

        self._directory = directory
        try:
            self._vectors = np.asarray(np.load(directory / VECTORS_FILE, mmap_mode="r"))
            self.token_weights: FloatArray = np.load(directory / TOKEN_WEIGHTS_FILE)
            self.token_ids_by_term: dict[str, int] = orjson.loads((directory / LEXICON_FILE).read_bytes())
            self._tokenizer = Tokenizer.from_str((directory / TOKENIZER_FILE).read_text("utf-8")).compile()
        except (OSError, ValueError, EOFError) as error:
            reason = f"the prepared translation model is damaged ({error}); delete this directory to prepare it again"
            raise ModelError(str(directory), reason) from None

    def __reduce__(self) -> tuple[Callable[[Path], TranslationModel], tuple[Path]]:
        """Unpickle as the receiving process's own instance, which all tasks sent to that worker then share."""
        return _load_directory, (self._directory,)

    @cached_property
    def terms(self) -> list[str]:
        """The terms that are whole tokens, in the order of `token_ids_by_term`."""
        return list(self.token_ids_by_term)

    def encode_texts(self, texts: Sequence[str]) -> EncodedTexts:
        # `encode_batch` would start a thread pool, which is slower for so little text.
        id_lists = [
            self._tokenizer.encode(text, add_special_tokens=False, padding=None, truncation=None).ids for text in texts
        ]
        token_ids = np.fromiter(chain.from_iterable(id_lists), np.intp)
        kept_indexes = self.token_weights.take(token_ids).nonzero()[0]
        boundaries = kept_indexes.searchsorted(np.cumsum([0, *map(len, id_lists)]))
        return EncodedTexts(token_ids.take(kept_indexes), boundaries)

    def get_vectors(self, token_ids: IndexArray) -> FloatArray:
        """Return the unit vector of each of `token_ids`, as rows."""
        vectors: FloatArray = self._vectors.take(token_ids, axis=0).astype(np.float32)
        return vectors

    def embed_texts(self, encoded: EncodedTexts) -> FloatArray:
        """Return the normalized, weighted sum of the token vectors of each text. It is zero for a text without any."""
        weighted_vectors = self.get_vectors(encoded.token_ids) * self.token_weights[encoded.token_ids, None]
        has_tokens = np.diff(encoded.boundaries) > 0
        vectors = np.zeros((len(has_tokens), weighted_vectors.shape[1]), np.float32)
        vectors[has_tokens] = np.add.reduceat(weighted_vectors, encoded.boundaries[:-1][has_tokens])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
        return vectors


def load_model() -> TranslationModel:
    """Return this process's instance of the configured model, which is prepared first if necessary."""
    return _load_directory(prepare_model())


@cached(LRUCache(1), lock=Lock())
def _load_directory(directory: Path) -> TranslationModel:
    return TranslationModel(directory)
