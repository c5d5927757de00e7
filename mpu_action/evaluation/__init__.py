"""Score files, metrics and named protocols: plain data in and out."""
