"""Exports a crawl as a WACZ package, optionally signed."""
