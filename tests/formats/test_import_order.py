"""Reading Parquet must not prevent opening an index later in the same process."""

import subprocess
import sys

import pyarrow
from pyarrow import parquet


def test_index_opens_after_parquet_was_read(tmp_path):
    # pyarrow loads the system's libstdc++, which may be older than the one that Python's sqlite3 module needs.
    parquet.write_table(pyarrow.table({"text": ["The mill turns."]}), tmp_path / "a.parquet")
    script = "import simindex; list(simindex.extract('a.parquet')); simindex.Index('a.db').add('a.parquet')"
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
