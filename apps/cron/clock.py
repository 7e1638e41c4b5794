def tick() -> None:
    """Start a task for each slot that is due."""
