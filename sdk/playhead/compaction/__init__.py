"""Folds the older part of a conversation into a summary. The entries stay; only what the model is shown changes."""
