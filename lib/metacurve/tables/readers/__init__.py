"""The readers of each file format, which parse cells without interpreting the columns."""
