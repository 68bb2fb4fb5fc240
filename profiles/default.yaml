# Crawls everything under each seed with the default rate limits, and takes a screenshot of each page.
#
# Every job starts from this profile. It changes nothing: docs/settings.md has the built-in defaults.
