"""Grouping of the duplicates within the index."""
