"""Collision detection: find the pairs of bodies that may touch, and their contact points, normals and gaps.

`broadphase` finds the pairs whose bounding spheres overlap. For plain spheres, `pairs` keeps them in a neighbour list
and `narrowphase` updates each pair's normal and gap. For other shapes, `detection` finds a manifold of points for each
pair, and `manifold_points` gives those their warm-start forces. Nothing here communicates between MPI ranks.
"""
