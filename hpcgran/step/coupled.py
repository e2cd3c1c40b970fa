"""A system with named bodies, with or without grains. Every method is collective."""

import math
from collections.abc import Sequence

import numpy as np

from hpcgran.collision.narrowphase import OverlapTotals
from hpcgran.grains.pipeline import Listing, LoadedContacts
from hpcgran.grains.shape_pipeline import describe
from hpcgran.model.model import Model
from hpcgran.multibody.coupling import Coupling
from hpcgran.multibody.island_kernels import FINISH, START, SWEEP
from hpcgran.multibody.system import MultibodySystem
from hpcgran.solver.law import Relaxation
from hpcgran.solver.methods import solve
from hpcgran.solver.problem import Changes, Problem
from hpcgran.solver.stopping import StoppingRule
from hpcgran.state import Array, Bodies, CachedForces, WarmStartCache

from .system import DetectionSummary, System, Totals

_NOTHING = OverlapTotals(0.0, 0.0, 0.0, 0.0, 0.0)
_CHEAP_UPDATES, _MOST_CHEAP_SWEEPS = 40_000, 400  # an island that has converged stops early, so few use them all


class _Together(Problem):
    """A sweep over the grains, one over the machine, and one over the contacts between the two."""

    def __init__(
        self, model: Model, count: int, grains: Problem | None, machine: MultibodySystem, coupling: Coupling | None
    ) -> None:
        self.world, self.real, self.count = model.world, model.real, count
        self.onto_cone = model.scene.solver.friction_law == "convex"
        self._grains, self._machine, self._coupling = grains, machine, coupling
        self.cones = grains or _Idle()
        self._begin()

    def _begin(self) -> None:
        self._machine.advance(START)
        if self._coupling:
            self._coupling.start()

    def restart(self) -> None:
        if self._coupling:
            self._coupling.release()
        if self._grains:
            self._grains.restart()
        self._begin()

    def sweep(self, how: Relaxation, momentum: float | None = None, backward: bool = False) -> Changes:
        changes = list(self._grains.sweep(how, momentum, backward)) if self._grains else []
        own = self._machine.advance(
            SWEEP, 1, momentum or 0.0, 0.0, Relaxation(float(how.omega), float(how.smoothing), how.onto_cone)
        )
        changes += [own] * (self.world.rank == 0)
        return changes + ([self._coupling.sweep(how, momentum or 0.0)] if self._coupling else [])


class _Idle(Problem):
    """No grains."""

    count = 0


class Coupled(System):
    machine: MultibodySystem
    _counts: Sequence[float] = (0, 0)
    """Of the contacts among grains and walls, and of those between grains and named bodies."""

    def __init__(
        self,
        model: Model,
        machine: MultibodySystem,
        bodies: Bodies,
        forces: WarmStartCache,
        h: float,
        time: float = 0.0,
        listing: Listing | None = None,
    ) -> None:
        self.machine, self._root, self._own = machine, model.world.rank == 0, _NOTHING
        self._coupling: Coupling | None = None
        super().__init__(model, bodies, forces, h, time, listing)

    def _surround(self, forces: WarmStartCache, listing: Listing) -> None:
        super()._surround(forces, listing)
        assert self.near
        self._coupling = Coupling(self.model, self.machine, self.near, self.bodies, forces.traces)

    def forces(self) -> WarmStartCache:
        forces, xp = super().forces(), self.model.device.xp
        if not self._coupling:
            return forces
        return forces._replace(
            traces=CachedForces(*map(xp.concatenate, zip(forces.traces, self._coupling.traces(), strict=True)))
        )

    def _unlist(self) -> tuple[WarmStartCache, Array]:
        unlisted, self._coupling = super()._unlist(), None
        return unlisted

    def _detect(self, past: float, soon: float, motion: float = 0.0) -> DetectionSummary:
        if not self.near:
            return DetectionSummary.of(self._own, False, False, math.isfinite(motion), self.machine.errors[0])
        assert self._coupling
        found, coupled = self.near.detect(self.h), self._coupling.detect(self.h)
        own = self._own if self._root else _NOTHING
        survey, self._counts = self._reduce(
            found.joined(coupled).joined(own), past, soon, motion, found.contacts, coupled.contacts
        )
        return survey._replace(strain=self.machine.errors[0])

    def look(self) -> None:
        self.model.place_walls(self.time, self.h)
        self._own = self.machine.look(self.time, self.h)
        self.survey = self._detect(*(self.near.look(self.h) if self.near else (0.0, 0.0)))

    def pose(self, end: float, positions_only: bool = False) -> None:
        stabilisation, keep = self._how(positions_only)
        grains, named = self.outside(self) if self.outside and keep else (None, None)
        if self.near:
            self.near.pose(int(self._counts[0]), stabilisation, keep, grains)
        self.machine.pose(self.time, end, stabilisation, keep, named)
        if self._coupling and self._counts[1]:
            self._coupling.pose(stabilisation, keep)

    def solve(self, stop: StoppingRule) -> None:
        settings, machine = self.model.scene.solver, self.machine
        grains = self.near.problem if self.near and any(self._counts) else None
        if self._counts[1] or settings.method != "auto" or stop.history is not None:
            coupling = self._coupling if self._counts[1] else None
            together = _Together(self.model, self.survey.contacts, grains, machine, coupling)
            solve(together, settings, stop, self._correction(coupling) if self._counts[0] else None)
            machine.advance(FINISH)
            return
        most, count = stop.most, max(self._own.contacts, 1)
        if grains:
            solve(grains, settings, stop, self._correction())
        if settings.sweeps is None:
            most = max(most, min(int(_CHEAP_UPDATES / count), _MOST_CHEAP_SWEEPS))
        square, sweeps = machine.solve(most, stop.tolerance, settings.friction_law == "convex")[:2]
        stop.iterations, stop.residual = (
            max(stop.iterations, int(sweeps)),
            max(math.sqrt(square / count), stop.residual if grains else 0.0),
        )

    def try_move(self, end: float) -> DetectionSummary:
        self._load = [self.near.unpack(self.h)] if self.near else []
        if self._coupling and self._counts[1]:
            self._load.append(self._coupling.unpack(self.h))
        elif self._coupling:
            self._coupling.forget()
        self.model.place_walls(end, self.h)
        self._own, finite = self.machine.try_move(self.h)
        past, soon, motion = self.near.try_move(self._move) if self.near else (0.0, 0.0, 0.0)
        return self._detect(past, soon, motion if finite else math.nan)

    def commit(self, survey: DetectionSummary, end: float) -> Totals:
        machine = self.machine
        machine.commit()
        own = machine.count, 0.0, *machine.totals, 0.0, machine.totals[0], machine.load
        if not self.near:
            self.survey, self.time = survey, end
            return Totals._make(own if self._root else [0.0] * len(own))
        totals = super().commit(survey, end)
        return Totals._make(map(sum, zip(totals, own, strict=True))) if self._root else totals

    def withdraw(self) -> None:
        self.machine.widen()
        self.machine.errors = self.survey.strain, 0.0
        super().withdraw()

    def narrow(self) -> None:
        self.machine.narrow()
        super().narrow()

    def shift(self, way: float = 1.0) -> None:
        self.machine.shift(way * self.h)
        super().shift(way)

    @property
    def driven(self) -> bool:
        return self.machine.driven or super().driven

    def wall_forces(self) -> list[float]:
        own = self.machine.work.loads[self.machine.count + 1 :, :3]
        if not self.near:
            return (own if self._root else 0 * own).ravel().tolist()
        return np.add(self.near.wall_forces(), own.ravel() * self._root).tolist()

    def touching(self, only_meshes: bool = False) -> list[LoadedContacts]:
        machine, model, parts = self.machine, self.model, super().touching(only_meshes)
        if self._coupling and not only_meshes:
            parts.append(describe(model.device, model.tables, self._coupling.placed, self._coupling.manifold, False))
        own = describe(machine.cpu, machine.tables, machine.placed, machine.manifold, only_meshes)
        return [*parts, own if self._root else LoadedContacts(*(column[:0] for column in own))]
