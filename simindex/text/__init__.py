"""Text processing: decoding, normalization, tokenization, MinHash fingerprints and summaries."""
