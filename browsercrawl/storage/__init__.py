"""Where a crawl is stored: its directory, its files, and S3."""
