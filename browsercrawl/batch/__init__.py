"""Runs many independent jobs from one list, several at a time."""
