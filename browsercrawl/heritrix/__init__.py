"""Converts Heritrix jobs to job files. No script or expression in a job is evaluated."""
