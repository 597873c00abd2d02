"""Concurrent HTTP fetching, with per-host rate limits, robots.txt, an SSRF guard and optional browser rendering."""
