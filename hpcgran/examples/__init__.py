"""Shipped scenes."""
