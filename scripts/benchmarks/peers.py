"""Three baseline near-duplicate indexes, assembled from common libraries. Each is in memory only.

Usage: python scripts/benchmarks/peers.py NAME DIRECTORY

As a program, it indexes the HTML files in DIRECTORY, so that a peer can be timed as a process. Imports are lazy, so
that the time includes only the libraries of that peer.
"""

import logging
import math
import re
import sys
from abc import ABC, abstractmethod
from collections import Counter
from pathlib import Path
from typing import override

PERMUTATION_COUNT = 128
WORD_CHARACTER_PATTERN = re.compile(r"\w")


def decode_html(html):
    """Return `html`, which is bytes or a string, as a string."""
    from resiliparse.parse.encoding import bytes_to_str, detect_encoding

    return html if isinstance(html, str) else bytes_to_str(html, detect_encoding(html))


def build_shingles(words):
    """Return the set of three-word shingles of `words`."""
    return set(map(" ".join, zip(words, words[1:], words[2:], strict=False)))


class Peer(ABC):
    """An index that retrieves candidates from `lsh` and scores them exactly. `tokenize` segments a text."""

    thresholds = tuple(step / 20 for step in range(1, 20))
    """The score thresholds among which a benchmark chooses the best."""

    def __init__(self, lsh, tokenize):
        self.lsh = lsh
        self.keys = []
        self.features = []
        self._tokenize = tokenize

    @abstractmethod
    def extract_text(self, html):
        """Return the text of the string `html`."""

    @abstractmethod
    def compute_minhash(self, features):
        """Return the MinHash of `features`, in the type that `lsh` accepts."""

    @abstractmethod
    def compute_score(self, first, second):
        """Return the similarity of two results of `extract_features`."""

    def extract_features(self, text):
        return build_shingles(self.split_words(text))

    def split_words(self, text):
        return [word for word in self._tokenize(text.lower()) if WORD_CHARACTER_PATTERN.match(word)]

    def add_html(self, key, html):
        self.add_text(key, self.extract_text(decode_html(html)))

    def add_text(self, key, text):
        if features := self.extract_features(text):
            self.insert_features(key, features, self.compute_minhash(features))

    def insert_features(self, key, features, minhash):
        self.lsh.insert(len(self.keys), minhash)
        self.keys.append(key)
        self.features.append(features)

    def query_html(self, html):
        return self.query_text(self.extract_text(decode_html(html)))

    def query_text(self, text):
        """Return the exact score of each candidate for `text`, by key."""
        features = self.extract_features(text)
        if not features:
            return {}
        candidate_indexes = self.lsh.query(self.compute_minhash(features))
        return {self.keys[index]: self.compute_score(features, self.features[index]) for index in candidate_indexes}


class DatasketchPeer(Peer):
    """A peer that uses jieba and datasketch. `lsh_options` are passed to `MinHashLSH`."""

    def __init__(self, **lsh_options):
        import jieba
        from datasketch import MinHash, MinHashLSH

        jieba.setLogLevel(logging.WARNING)
        super().__init__(MinHashLSH(num_perm=PERMUTATION_COUNT, **lsh_options), jieba.cut)
        self._empty_minhash = MinHash(num_perm=PERMUTATION_COUNT)

    @override
    def compute_minhash(self, features):
        minhash = self._empty_minhash.copy()
        minhash.update_batch([feature.encode(errors="replace") for feature in features])
        return minhash


class StockPeer(DatasketchPeer):
    """html2text, jieba, MinHashLSH at 0.5 over the set of words, and cosine similarity of at least 0.5."""

    thresholds = (0.5,)

    def __init__(self):
        super().__init__(threshold=0.5)

    @override
    def extract_text(self, html):
        import html2text

        converter = html2text.HTML2Text(bodywidth=0)
        converter.ignore_links = True
        converter.ignore_images = True
        return converter.handle(html)

    @override
    def extract_features(self, text):
        return Counter(self.split_words(text))

    @override
    def compute_score(self, first, second):
        dot_product = sum(count * second[word] for word, count in first.items())
        return dot_product / math.hypot(*first.values()) / math.hypot(*second.values())


class CarefulPeer(DatasketchPeer):
    """trafilatura, jieba, three-word shingles in 128 bands, and exact containment."""

    def __init__(self):
        super().__init__(params=(PERMUTATION_COUNT, 1))

    @override
    def extract_text(self, html):
        import trafilatura

        return trafilatura.extract(html, include_comments=False) or ""

    @override
    def compute_score(self, first, second):
        return len(first & second) / min(len(first), len(second))


class FastestPeer(Peer):
    """resiliparse's main content, rjieba, rensa over three-word shingles in 64 bands, and exact Jaccard similarity."""

    def __init__(self):
        import rensa
        import rjieba
        from resiliparse.extract.html2text import extract_plain_text

        super().__init__(rensa.RMinHashLSH(threshold=0.1, num_perm=PERMUTATION_COUNT, num_bands=64), rjieba.cut)
        self._extract_plain_text = extract_plain_text
        self._minhash_class = rensa.RMinHash

    @override
    def extract_text(self, html):
        return self._extract_plain_text(html, main_content=True)

    @override
    def compute_minhash(self, features):
        minhash = self._minhash_class(num_perm=PERMUTATION_COUNT, seed=1)
        minhash.update(list(features))
        return minhash

    @override
    def compute_score(self, first, second):
        shared_count = len(first & second)
        return shared_count / (len(first) + len(second) - shared_count)


PEER_CLASSES = {"stock": StockPeer, "careful": CarefulPeer, "fastest": FastestPeer}


def main():
    peer_name, directory = sys.argv[1:]
    peer = PEER_CLASSES[peer_name]()
    for path in sorted(Path(directory).rglob("*.html")):
        peer.add_html(str(path), path.read_bytes())
    print(len(peer.keys))


if __name__ == "__main__":
    main()
