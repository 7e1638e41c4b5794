"""Runs what the apps have queued."""
