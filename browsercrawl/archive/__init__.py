"""Writes, reads, indexes and repairs the WARC files of a crawl."""
