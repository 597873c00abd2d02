"""Comparison of documents: shared passages, boilerplate, relations and similarity scores. This package does no I/O."""
