"""The immutable records that the API accepts and returns, and those that pass between internal steps.

A page's key is the string that identifies it in the index: a normalized URL, a file URI, or a record's id or hash.
Every `url` field of a result holds a key. Dates are ISO 8601 strings with the precision that the page gave, and
timestamps are ISO 8601 strings in UTC.
"""
