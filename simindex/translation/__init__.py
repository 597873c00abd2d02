"""Translation detection with the static token vectors of a multilingual model. It does not read the index."""
