"""The `dedupe` command: removal of duplicate rows from a table, in a file or in memory."""
