"""What a step reports, and what it leaves for the next one besides the bodies and their forces."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from hpcgran.circulation.exchange import CirculationState, Passage

from .controller import OverlapDepths, StepController
from .energy import EnergyBalance
from .sweep_floor import SweepFloor


class StepReport(NamedTuple):
    """The outcome of one step, over all ranks, in SI units."""

    bodies: int
    contacts: int
    substeps: int
    sweeps: int
    residual: float
    depths: OverlapDepths
    kinetic_energy: float
    potential_energy: float
    wall_forces: list[float]
    """The force of the bodies on each wall and gate, averaged over the step: x, y, z, x, and so on."""
    counts: list[int]
    """The counts of the outlets and inlets, in the order of the log's columns."""
    passages: list[Passage]
    """The grains that left or came in during the step."""
    multibody_values: Sequence[float] = ()
    """The logged values of named bodies and joints."""
    rms_speed: float = 0.0
    """The root mean square speed of the bodies, weighted by mass."""
    energy_balance: Sequence[float] = (0.0,) * 4
    """The cumulative input, friction, impact and error."""
    retries: int = 0
    """The number of attempts that were rejected, and of solves that started over."""


@dataclasses.dataclass
class StepperState:
    """The part of a stepper's state that a checkpoint stores as JSON."""

    circulation: CirculationState
    controller: StepController = dataclasses.field(default_factory=StepController)
    balance: EnergyBalance = dataclasses.field(default_factory=EnergyBalance)
    ticks: int = 0
    """How much of the present step has been done, in its shortest possible substeps."""
    halvings: int = 0
    """How often dt has been halved for the present substep: as often as the controller asks, or the motion needs."""
    last_halvings: int | None = None
    """The halvings of the last substep that was accepted, or None before the first."""
    passing_halvings: int = 0
    """The halvings that passing events such as impacts need. They rise when a substep is rejected,
    and fall as soon as one is easy."""
    stuck: bool = False
    """True if the last step ended too deep in overlap, although it had the most sweeps and substeps."""
    newly_placed: bool = True
    """True if the bodies were placed and not moved by a step, so that they may overlap and have no forces yet."""
    rest_report: StepReport | None = None
    """The report that stands for every skipped step, while all is at rest."""
    skipped_steps: int = 0
    has_applied_forces: bool = False
    """True if a user's function gives forces, which a resumed run must then be given again."""
    interventions: int = 0
    """How often a program has changed the run from outside. A replay cannot repeat such a change."""
    first_intervention: int = 0
    """The step after which the first of those changes was made."""

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "StepperState":
        """Rebuild the state from what `dataclasses.asdict` gave, after it has been through JSON."""
        controller = StepController(**values["controller"] | {"floor": SweepFloor(**values["controller"]["floor"])})
        circulation = CirculationState.from_dict(values["circulation"])
        rest = values["rest_report"] and StepReport(*values["rest_report"])
        rest = rest and rest._replace(depths=OverlapDepths(*rest.depths))
        values = values | {"circulation": circulation, "controller": controller, "rest_report": rest}
        return dataclasses.replace(cls(**values), balance=EnergyBalance(**values["balance"]))
