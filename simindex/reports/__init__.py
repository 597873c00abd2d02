"""Serialization of results as JSON, CSV and HTML, shared by the command line and the server."""
