"""Chromium, its tabs and the steps of a visit. The only package that imports Playwright."""
