"""Runs on other machines, through procrastinate."""
