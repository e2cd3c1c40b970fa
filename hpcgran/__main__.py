"""Runs the command line for `python -m hpcgran`."""

from hpcgran.cli import main

main()
