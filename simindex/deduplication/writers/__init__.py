"""Writers that copy a table in its original format, without its duplicate rows.

Each writer takes its row numbers from the reader of the same format.
"""
