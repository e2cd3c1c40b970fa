"""Pictures and films of a run. They are drawn on the CPU, and need no display or OpenGL."""

from .rendering import render

__all__ = ["render"]
