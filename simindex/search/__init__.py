"""Searches of the index: duplicates of a page, keyword search and related pages."""
