"""Logged-in crawls: the login session, its expiry and its secrets."""
