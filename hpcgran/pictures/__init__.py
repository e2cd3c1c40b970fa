"""Pictures and films of a run, drawn on the CPU with no need for a display or OpenGL."""

from .rendering import render

__all__ = ["render"]
