"""Reads and parses pages from any source: files, directories, records, tables, archives, sitemaps, feeds and URLs."""
