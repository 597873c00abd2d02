"""Format detection, decompression, and a reader for each supported file format."""
