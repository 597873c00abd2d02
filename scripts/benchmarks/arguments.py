"""Command-line arguments that the benchmarks share."""

import argparse
from pathlib import Path


def create_parser(description, *, requires_data=True):
    """Return an argument parser, with the positional argument `data_directory` if `requires_data`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if requires_data:
        add_data_argument(parser)
    return parser


def add_data_argument(parser, **options):
    parser.add_argument("data_directory", type=Path, metavar="DATA", help="the benchmark data directory", **options)


def add_limit_argument(parser):
    parser.add_argument("--limit", type=int, metavar="N", help="read only the first N records of each data file")
