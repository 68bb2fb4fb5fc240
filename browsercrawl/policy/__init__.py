"""Crawl policy without I/O: each check takes values and returns a decision with its reason."""
