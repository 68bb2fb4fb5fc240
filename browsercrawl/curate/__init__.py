"""Compares and prunes finished crawls, using both the archive and the frontier."""
