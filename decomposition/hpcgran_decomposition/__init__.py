"""Cartesian domain decomposition over MPI. It knows boxes, ids and arrays, and no physics.

Functions that communicate are marked collective: every rank must call them, in the same order.
"""

from . import launchers
from .balance import balanced_cuts
from .grid import THICKNESS, Grid, Periods, Shape, choose_shape, thinnest_period, wrap
from .halo import Halo
from .migration import Migration
from .relay import Relay
from .world import World

__all__ = [
    "THICKNESS", "Grid", "Halo", "Migration", "Periods", "Relay", "Shape", "World", "balanced_cuts",
    "choose_shape", "launchers", "thinnest_period", "wrap",
]  # fmt: skip
