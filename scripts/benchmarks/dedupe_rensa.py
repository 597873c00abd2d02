"""A baseline for dedupe.py: a typical short deduplication script with rjieba and rensa.

Usage: python scripts/benchmarks/dedupe_rensa.py SOURCE OUTPUT REMOVED
"""

import sys
from pathlib import Path

import orjson
from peers import FastestPeer

MIN_JACCARD_SIMILARITY = 0.5


def find_duplicate_key(peer, features, minhash):
    """Return the key of the first indexed row that is similar enough to `features`, or None."""
    for index in peer.lsh.query(minhash):
        if peer.compute_score(features, peer.features[index]) >= MIN_JACCARD_SIMILARITY:
            return peer.keys[index]
    return None


def main():
    source_path, output_path, removed_path = map(Path, sys.argv[1:])
    peer = FastestPeer()
    with source_path.open("rb") as lines, output_path.open("wb") as output, removed_path.open("wb") as removed_output:
        for line in lines:
            row = orjson.loads(line)
            if features := peer.extract_features(row["text"]):
                minhash = peer.compute_minhash(features)
                duplicate_key = find_duplicate_key(peer, features, minhash)
                if duplicate_key is not None:
                    removed_output.write(orjson.dumps(row | {"duplicate_of": duplicate_key}) + b"\n")
                    continue
                peer.insert_features(row["id"], features, minhash)
            output.write(line)


if __name__ == "__main__":
    main()
