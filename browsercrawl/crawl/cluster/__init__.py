"""Scaling and monitoring: child processes, remote workers, S3 output, metrics and the webhook."""
