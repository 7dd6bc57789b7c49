"""File formats: from bytes to a table of named columns."""
