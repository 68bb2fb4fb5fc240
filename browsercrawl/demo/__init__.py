"""The self-test: a small client-rendered site, and checks of its crawled archive."""
