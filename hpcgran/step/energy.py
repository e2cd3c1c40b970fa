"""The energy balance of a run: what has been put in, what has been dissipated, and what neither explains."""

from dataclasses import dataclass, field

from hpcgran.dynamics.totals import BodyTotals
from hpcgran.solver.work import Work


@dataclass
class EnergyBalance:
    """The cumulative terms of the balance, over all ranks and in mass units.

    The bodies' energy has changed since time 0 by `supplied - friction - impact + error`.
    """

    supplied: float = 0.0
    friction: float = 0.0
    impact: float = 0.0
    error: float = 0.0
    energy: float | None = None
    """The kinetic and potential energy at the end of the last step, or None before the first."""
    loads: list[float] = field(default_factory=list)
    """The sum of the magnitudes of all contact forces, in each of the last two steps."""

    def add_step(self, works: list[Work], totals: BodyTotals) -> None:
        """Account for a step, given the work of each substep, and totals whose changes cover the whole step."""
        supplied, dissipated = totals.drag_work, 0.0
        for work in works:
            # Energy that rigid contacts have created is an error, and must not pass as negative dissipation.
            rigid = max(-work.gain, 0.0)
            friction = min(max(work.friction, 0.0), rigid)
            self.friction += friction
            self.impact += rigid - friction + work.elastic
            supplied, dissipated = supplied + work.supplied, dissipated + rigid + work.elastic
        self.error += totals.energy_change - supplied + dissipated
        # Grains that came or left, and velocities that a program set, changed the energy outside any move.
        energy = totals.translational_energy + totals.rotational_energy + totals.potential_energy
        before = totals.energy_before if self.energy is None else self.energy
        self.supplied += supplied + (energy - before - totals.energy_change)
        self.energy, self.loads = energy, [*self.loads[-1:], totals.grain_load + totals.named_load]

    def terms(self, unit: float) -> tuple[float, ...]:
        """Return the four terms in the order of the log's columns, in J, given the mass unit in kg."""
        return self.supplied * unit, self.friction * unit, self.impact * unit, self.error * unit
