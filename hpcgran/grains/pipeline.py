"""The grains' part in a step, and all that lasts as long as one neighbour list: ghosts, messages and solver arrays."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from hpcgran_decomposition import Grid, Halo, Relay

from hpcgran.backend import ROW
from hpcgran.collision.narrowphase import OverlapTotals
from hpcgran.collision.pairs import LocalBodies
from hpcgran.collision.sets import Sharing
from hpcgran.collision.shapes import PlacedBodies
from hpcgran.dynamics import grains, integration
from hpcgran.dynamics.integration import Move
from hpcgran.dynamics.totals import BodyTotals, MarginCheck
from hpcgran.model.model import Instant, Model
from hpcgran.model.prescribed_motion import WallMargins
from hpcgran.participant import Detection, Participant, Substep
from hpcgran.solver.bodies import BodyProblem
from hpcgran.solver.coarse import CoarseCorrection, ExternalContacts
from hpcgran.solver.coarse_grid import CoarseGrid
from hpcgran.solver.law import Relaxation
from hpcgran.solver.methods import solve
from hpcgran.solver.problem import Changes
from hpcgran.solver.stopping import StoppingRule
from hpcgran.state import Array, Bodies, WarmStartCache

_BODY_COST, _CONTACT_COST = 2, 4  # These are multiples of the cost of one pair on the list.
_COST_RESOLUTION = 256  # Costs are integers, so they are scaled up before they are rounded.
_MIXED_SIZES = 5.0  # Past this ratio of diameters, the coarse correction treats the grains as of mixed sizes.


class ListLayout(NamedTuple):
    """What a neighbour list depends on, besides the grains' anchors, margins and order."""

    grid: Grid
    """The subdomains."""
    walls: WallMargins
    """Where the moving walls stood, and how far they may move before the list must be rebuilt."""


class Pipeline(Participant):
    """The participant that owns this rank's grains, and solves their contacts with each other and with the walls.

    It is a pure function of the grains and a `ListLayout`, so a resumed run rebuilds it exactly.
    """

    problem: BodyProblem
    kinematics: Array
    """A row for each local grain, as detection reads it: displacement from the anchor, envelope, velocity, radius."""
    rotations: Array
    """A row for each local grain, with its orientation and spin. It is empty where detection needs neither."""

    def __init__(self, model: Model, bodies: Bodies, layout: ListLayout) -> None:
        self._model, self.bodies, self.layout, self._launch = model, bodies, layout, model.device.launch
        device, reach = model.device, bodies.radius * model.reaches.take(bodies.shape) + bodies.margin
        self._kinds = model.tables.shapes.kinds
        self._halo = halo = Halo(model.world, layout.grid, bodies.anchor, reach)
        self._anchors = halo.extend_positions(bodies.anchor)
        columns = bodies.id, bodies.material, bodies.radius, reach, bodies.motion[:, 3] > 0
        ids, material, radius, reach, free = map(halo.extend, columns)
        self._relay = Relay(halo, ids, device.zeros((ROW,), model.real))
        phase_of = device.xp.asarray([self._relay.phases.index(bits) for bits in range(len(self._relay.phases))])
        self._local = LocalBodies(
            ids, material, radius, self._anchors, reach, free, Sharing(halo.shared, halo.above, phase_of)
        )

    def detect(self, now: Instant) -> Detection:
        margins = self._launch(grains.describe, self.bodies.size, self.bodies, now.h, self.kinematics)
        return Detection(self._find_contacts(now), MarginCheck(*margins))

    def _free_motion(self, substep: Substep) -> None:
        """Give the owned grains the motion that they would have without any contact."""
        bodies, h, free, applied = (
            self.bodies,
            substep.stabilisation.force_time,
            self.problem.free,
            substep.applied.grains,
        )
        self._launch(grains.free_motion, bodies.size, bodies, self._model.medium, h, substep.positions_only, free)
        self._applied = None if applied is None else (applied, h)
        if applied is not None:
            self._launch(grains.apply_loads, bodies.size, bodies, self._kinds, applied, h, free)

    @cached_property
    def _coarse(self) -> CoarseCorrection:
        model, scales = self._model, self._model.scales
        grid = CoarseGrid(
            model.device, model.world, self._anchors, self.bodies.radius, scales.mean, model.periods, model.real
        )
        mixed = scales.largest > _MIXED_SIZES * scales.smallest
        radius = None if model.sphere_pipeline else self._local.radius
        return CoarseCorrection(self.problem, grid, self.bodies.size, radius, mixed=mixed)

    def correct(self, external: ExternalContacts | None = None) -> None:
        """Apply the coarse correction to the grains' contacts, and to any `external` ones."""
        if self.problem.count:
            self._coarse.correct(external)

    def solve_alone(self, rule: StoppingRule) -> None:
        if self.problem.count:
            solve(self.problem, self._model.scene.solver, rule, self.correct)
        else:
            rule.include(0, 0.0)

    def sweep(self, how: Relaxation, momentum: float | None, backward: bool) -> Changes:
        return self.problem.sweep(how, momentum, backward)

    def undo_sweeps(self) -> None:
        self.problem.restart()

    def try_move(self, move: Move, after: Instant) -> Detection:
        self._load = self.problem.store_forces()
        work, margins = self.problem.measure_work(self.bodies.motion, move.resolution), self._describe_trial(move)
        if self._applied is not None:
            arguments = self.bodies, self.problem.mean_motion, *self._applied
            work = work._replace(
                supplied=work.supplied + self._launch(grains.applied_work, self.bodies.size, *arguments)[0]
            )
        return Detection(self._find_contacts(after), MarginCheck(*margins), work)

    def _describe_trial(self, move: Move) -> Sequence[float]:
        """Describe the grains as the solved motion leaves them, and return the totals of a `MarginCheck`."""
        arguments = self.problem.motion, move, self._model.outlets, self.kinematics
        return self._launch(grains.try_move, self.bodies.size, self.bodies, *arguments)

    def commit(self, move: Move) -> BodyTotals:
        model, rows = self._model, (self.kinematics, self.rotations)
        arguments = self._kinds, self.problem.motion, move, model.medium, model.outlets, rows
        totals = BodyTotals(*self._launch(grains.commit_move, self.bodies.size, self.bodies, *arguments))
        return totals._replace(grain_load=self._load[0])

    def reject(self, h: float) -> None:
        self._launch(integration.widen_envelope, self.bodies.size, self.bodies, self._kinds, self.problem.motion, h)

    def halve_envelopes(self) -> None:
        integration.halve_envelopes(self._model.device.xp, self.bodies)

    def displace(self, h: float) -> float:
        return self._launch(grains.displace, self.bodies.size, self.bodies, self._model.medium, self.problem.motion, h)[
            0
        ]

    def costs(self) -> Array:
        """Return what each owned grain adds to the cost of a step, as integers. It bears a share of the ghosts' too."""
        owned = self.bodies.size
        if self._model.world.size == 1 or not owned:
            return self._model.device.xp.ones(owned, "int64")
        pairs, contacts = self._counts()
        costs = pairs + _CONTACT_COST * contacts
        costs[:owned] += _BODY_COST
        return costs[:owned] * round(_COST_RESOLUTION * int(costs.sum()) / int(costs[:owned].sum()))

    @abstractmethod
    def _counts(self) -> tuple[Array, Array]:
        """Return the number of listed pairs, and of contacts, that each local grain is the first body of."""

    @abstractmethod
    def _find_contacts(self, now: Instant) -> OverlapTotals:
        """Find the normals and gaps for the grains as `kinematics` and `rotations` describe them."""

    @abstractmethod
    def placed(self, index: Array) -> PlacedBodies:
        """Return some of the owned grains as they stood at the last detection. Not collective."""

    @abstractmethod
    def cache(self) -> WarmStartCache:
        """Return the last forces of the contacts, each on the rank that owns its first grain."""
