"""Shapes on the host: reading them, their mass, and their surfaces. It compiles nothing."""
