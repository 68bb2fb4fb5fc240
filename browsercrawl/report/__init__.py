"""A crawl's HTML report, and the stored result of `verify`."""
