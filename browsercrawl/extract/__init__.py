"""URL extraction from HTML, CSS, manifests and sitemaps."""
