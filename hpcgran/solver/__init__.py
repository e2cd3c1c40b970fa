"""Solves the contact problem of one step: the contact law, the problem interface, and the iterative methods."""
