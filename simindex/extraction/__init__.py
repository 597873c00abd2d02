"""Extraction of a page's title, main text, publication date, attribution, directives and links."""
