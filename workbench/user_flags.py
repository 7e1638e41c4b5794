"""The arguments of `playhead user`, which are read before Django is set up."""

import argparse


def add(user: argparse.ArgumentParser) -> None:
    pass
