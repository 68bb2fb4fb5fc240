"""The WARC and CDXJ formats. This package does not depend on settings or on the crawl directory."""
