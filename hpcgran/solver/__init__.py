"""Solves one step's contact problem: the law, the problem interface, and the iterative methods."""
