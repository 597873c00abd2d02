"""Operations that write to the index or verify it: add, remove, export, check and reindex."""
