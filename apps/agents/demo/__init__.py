"""The agent that needs no key: a support desk on a scripted model."""
