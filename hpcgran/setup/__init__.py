"""Checking a scene and placing its bodies before time 0."""
