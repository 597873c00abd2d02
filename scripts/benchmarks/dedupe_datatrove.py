"""A baseline for dedupe.py: the four MinHash stages of datatrove, with default settings on two cores.

Usage: python scripts/benchmarks/dedupe_datatrove.py SOURCE

Prints the number of removed rows.
"""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import rjieba
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.word_tokenizers import WhitespaceTokenizer

WORKER_COUNT = 2


class RjiebaTokenizer(WhitespaceTokenizer):
    """Replaces the default tokenizer, because rjieba is faster and segments both Chinese and English."""

    def word_tokenize(self, text):
        return [word for word in rjieba.cut(text) if not word.isspace()]


def run_pipeline(*steps, tasks):
    LocalPipelineExecutor(list(steps), tasks=tasks, workers=min(tasks, WORKER_COUNT), start_method="fork").run()


def count_removed_lines(lines):
    """Deduplicate `lines` in the current directory, and return the number of removed lines."""
    Path("in").mkdir()
    for shard in range(WORKER_COUNT):
        Path("in", f"{shard}.jsonl").write_bytes(b"".join(lines[shard::WORKER_COUNT]))
    run_pipeline(
        JsonlReader("in"), minhash.MinhashDedupSignature("signatures", language=RjiebaTokenizer()), tasks=WORKER_COUNT
    )
    run_pipeline(minhash.MinhashDedupBuckets("signatures", "buckets"), tasks=minhash.MinhashConfig().num_buckets)
    run_pipeline(minhash.MinhashDedupCluster("buckets", "removed"), tasks=1)
    run_pipeline(
        JsonlReader("in"),
        minhash.MinhashDedupFilter("removed"),
        JsonlWriter("out", compression=None),
        tasks=WORKER_COUNT,
    )
    return len(lines) - sum(path.read_bytes().count(b"\n") for path in Path("out").iterdir())


def main():
    lines = Path(sys.argv[1]).read_bytes().splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        print(count_removed_lines(lines))


if __name__ == "__main__":
    main()
