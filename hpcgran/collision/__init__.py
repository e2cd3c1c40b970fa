"""Finds the pairs that may touch, and their normals and gaps."""
