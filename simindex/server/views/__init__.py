"""The HTML views, one module for each. A GET request only reads the index; fetching and writing require POST."""
