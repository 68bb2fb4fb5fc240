"""The web console: a thin layer over the settings model, crawl directories and commands."""
