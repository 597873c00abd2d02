"""The `sync` command: read watched sources, recheck stored pages, and report new duplicates or cases."""
