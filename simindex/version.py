"""The package version. It is a constant, because package metadata is missing in a checkout or a frozen application."""

VERSION = "0.3.0"
