"""Infers the tiles of maps and zoomable images from what a page has loaded."""
