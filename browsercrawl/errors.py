"""Errors that a user can act on. Each message names the cause and, if there is one, the fix."""


class BrowsercrawlError(Exception):
    """A fatal error. The command line prints the message alone and exits with `exit_code`."""

    exit_code = 1


class UsageError(BrowsercrawlError):
    """Invalid usage or settings, detected before anything was changed."""

    exit_code = 2


class StorageError(BrowsercrawlError):
    """The crawl directory cannot be written. The crawl stops, and can be resumed after a fix."""

    exit_code = 4
