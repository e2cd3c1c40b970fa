"""Geometry on the host: mesh files, convex pieces, mass properties and surfaces. This package compiles no kernels."""
