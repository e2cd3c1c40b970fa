"""Everything that lasts as long as one neighbour list: ghosts, messages, pairs and the solver's arrays."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from hpcgran_decomposition import Grid, Halo, Relay

from hpcgran.backend import ROW
from hpcgran.collision.narrowphase import OverlapTotals
from hpcgran.collision.pairs import LocalBodies
from hpcgran.collision.sets import Sharing
from hpcgran.collision.shapes import PlacedBodies
from hpcgran.dynamics import integration, rotation
from hpcgran.dynamics.integration import Move
from hpcgran.model.model import Model
from hpcgran.model.prescribed_motion import Allowance
from hpcgran.solver.bias import Stabilisation
from hpcgran.solver.bodies import BodyProblem
from hpcgran.solver.coarse import CoarseCorrection
from hpcgran.solver.coarse_grid import CoarseGrid
from hpcgran.state import Array, Bodies, WarmStartCache

_BODY_COST, _CONTACT_COST = 2, 4  # over that of a pair on the list
_FINENESS = 256
_MIXED = 5.0  # a ratio of diameters


class Listing(NamedTuple):
    """What a list depends on, besides the bodies' anchors, margins and order."""

    grid: Grid
    walls: Allowance


class LoadedContacts(NamedTuple):
    """The contacts that carry a force, on the host, in mass units."""

    first: Any
    """An id, or a key as `collision.manifold` gives named bodies."""
    second: Any
    """Likewise, or -1 - k for wall k."""
    point: Any
    normal: Any
    force: Any
    triangle: Any
    """The place of a mesh wall's triangle in its file, where only those were asked for."""


class Pipeline(ABC):
    """A pure function of the grains and a listing, so a restart rebuilds it exactly.

    Its methods are the grains' share of each stage of a step. They are collective, and their totals are this rank's.
    """

    problem: BodyProblem
    kinematics: Array
    turns: Array
    """See `rotation.probe_turn`. Empty where the grains' spin and orientation do not matter to detection."""

    def __init__(self, model: Model, bodies: Bodies, listing: Listing) -> None:
        self._model, self._bodies, self.listing, self._launch = model, bodies, listing, model.device.launch
        device, reach = model.device, bodies.radius * model.reaches.take(bodies.shape) + bodies.margin
        self._halo = halo = Halo(model.world, listing.grid, bodies.anchor, reach)
        self.anchors = halo.extend_positions(bodies.anchor)
        ids, material, radius, reach, free = map(
            halo.extend, (bodies.id, bodies.material, bodies.radius, reach, bodies.motion[:, 3] > 0)
        )
        self.relay = Relay(halo, ids, device.zeros((ROW,), model.real))
        phases = self.relay.phases
        sharing = Sharing(
            halo.shared, halo.above, device.xp.asarray([phases.index(bits) for bits in range(len(phases))])
        )
        self._local = LocalBodies(ids, material, radius, self.anchors, reach, free, sharing)

    @cached_property
    def coarse(self) -> CoarseCorrection:
        """Built when a solver first asks."""
        model = self._model
        grid = CoarseGrid(
            model.device, model.world, self.anchors, self._bodies.radius, model.scales.mean, model.periods, model.real
        )
        shaped, mixed = not model.catalogue.round, model.scales.largest > _MIXED * model.scales.smallest
        return CoarseCorrection(self.problem, grid, self._bodies.size, shaped=shaped, mixed=mixed)

    def look(self, h: float) -> Sequence[float]:
        """Describe the grains as they stand. Gives how far past its margin one is, and may soon be."""
        return self._launch(integration.probe, self._bodies.size, self._bodies, h, self.kinematics)

    def try_move(self, move: Move) -> Sequence[float]:
        """Likewise, as the solved motion leaves them. A third total is not finite if any motion is not."""
        return self._launch(
            integration.try_move, self._bodies.size, self._bodies, self.problem.motion, move, self.kinematics
        )

    def commit(self, move: Move) -> Sequence[float]:
        """Gives all of `system.Totals` but the load."""
        return self._launch(
            integration.commit_move, self._bodies.size, self._bodies, self.problem.motion, move, self.kinematics
        )

    def widen(self, h: float) -> None:
        arguments = self._bodies, self._model.tables.shapes.kinds, self.problem.motion, h
        self._launch(integration.widen_envelope, self._bodies.size, *arguments)

    def shift(self, h: float) -> None:
        self._launch(integration.shift, self._bodies.size, self._bodies, self.problem.motion, h)

    def _free_motion(self, h: float, keep: float, applied: Array | None) -> None:
        model, bodies, free = self._model, self._bodies, self.problem.free
        self._launch(integration.free_motion, bodies.size, bodies, model.medium, h, keep, free)
        if applied is not None:
            self._launch(rotation.apply_forces, bodies.size, bodies, model.tables.shapes.kinds, applied, h, free)

    def work(self) -> Array:
        """What each owned body adds to the cost of a step, in integers. It bears a share of the ghosts' pairs too."""
        owned = self._bodies.size
        if self._model.world.size == 1 or not owned:
            return self._model.device.xp.ones(owned, "int64")
        pairs, contacts = self._counts()
        work = pairs + _CONTACT_COST * contacts
        work[:owned] += _BODY_COST
        return work[:owned] * round(_FINENESS * int(work.sum()) / int(work[:owned].sum()))

    @abstractmethod
    def _counts(self) -> tuple[Array, Array]:
        """Of each local body's pairs, and of its contacts."""

    @abstractmethod
    def detect(self, h: float) -> OverlapTotals:
        """Find normals and gaps, after `look` or `try_move`."""

    @abstractmethod
    def pose(self, count: int, stabilisation: Stabilisation, keep: float, applied: Array | None) -> None:
        """Set up the problem, of which all ranks have `count` contacts. `keep` is 0 to correct positions."""

    @abstractmethod
    def unpack(self, h: float) -> Sequence[float]:
        """Keep the solved forces. Gives the sum of their sizes."""

    @abstractmethod
    def wall_forces(self) -> list[float]:
        """Of each wall on the grains in the last substep, in mass units: x, y, z, x, ..."""

    @abstractmethod
    def touching(self, only_meshes: bool) -> LoadedContacts: ...

    @abstractmethod
    def placed(self, index: Array) -> PlacedBodies:
        """Some owned grains, as they were last described."""

    @abstractmethod
    def forces(self) -> WarmStartCache:
        """On the ranks that own their bodies."""
