"""The report's figures, one for each measure.

Each function has the name of its measure, by which the report finds it. It draws the measure's table on Matplotlib
`axes`, and returns the figure's caption.
"""

from typing import Any

import numpy as np

from .container import Table
from .porosity import de_klerk

_MAX_LABELS = 10  # A figure with more curves than this has no legend.


def _by_level(table: Table, name: str) -> Any:
    """Return a column of the velocity profiles as a (levels, rings) array."""
    return table[name].reshape(len(np.unique(table["z"])), -1)


def radial_porosity(axes: Any, table: Table) -> str:
    """Plot porosity against the distance from the wall, beside de Klerk's correlation, and return the caption."""
    distance, porosity = table["from_wall"], table["porosity"]
    inner = distance > min(4, distance.max() / 2)
    core_porosity = np.average(porosity[inner], weights=(table["r"] * np.gradient(table["r"]))[inner])
    fine = np.linspace(0, min(distance.max(), 8), 400)
    axes.plot(distance, porosity, label="Simulated bed")
    axes.plot(fine, de_klerk(fine, core_porosity), "--", color="0.5", linewidth=1, label="De Klerk's correlation")
    axes.set(xlabel="Distance from the outer wall, in diameters", ylabel="Porosity", ylim=(0, 1), xlim=(0, None))
    return f"Away from the outer wall the porosity is {core_porosity:.3f}."


def axial_porosity(axes: Any, table: Table) -> str:
    """Plot porosity against height, and return the caption."""
    axes.plot(table["z"], table["porosity"], linewidth=1)
    axes.set(xlabel="Height, m", ylabel="Porosity", ylim=(0, 1))
    return "The porosity is measured in horizontal slices a tenth of a diameter thick."


def coordination(axes: Any, table: Table) -> str:
    """Plot the distribution of the coordination number, and return the caption."""
    contacts, share = table["contacts"], table["share"]
    axes.bar(contacts, share)
    axes.set(xlabel="Coordination number", ylabel="Fraction of grains")
    return f"The mean coordination number in the bulk is {contacts @ share:.2f}."


def pair_correlation(axes: Any, table: Table) -> str:
    """Plot the pair correlation function, and return the caption."""
    axes.plot(table["distance"], table["g"])
    axes.set(xlabel="Distance r between centres, in diameters", ylabel="g(r)", ylim=(0, 3), xlim=(0.5, None))
    return f"The highest peak is {table['g'].max():.1f}, at {table['distance'][table['g'].argmax()]:.2f} diameters."


def velocity_profiles(axes: Any, table: Table) -> str:
    """Plot vertical velocity against radius at up to five heights in the bed's wide part, and return the caption."""
    r, z, vertical, solid = (_by_level(table, name) for name in ("r", "z", "vertical", "solid"))
    # A ring's volume is proportional to r. Sparse cells are masked, because their velocities are noise.
    fraction = solid / r
    vertical = np.where(fraction > 0.3 * np.percentile(fraction[solid > 0], 90), vertical, np.nan)
    widths = np.isfinite(vertical).sum(axis=1)
    rows = np.flatnonzero(widths >= 0.7 * widths.max())
    for row in np.unique(rows[(np.array([0.02, 0.2, 0.4, 0.6, 0.8]) * len(rows)).astype(int)]):
        axes.plot(r[row], vertical[row], label=f"z = {z[row, 0]:.3g} m")
    axes.set(xlabel="Radius, m", ylabel="Vertical velocity, m/s")
    return "The velocities are averaged over the run, wherever the bed is dense."


def streamlines(axes: Any, table: Table) -> str:
    """Plot the boundaries of the flow channels in the r-z plane, and return the caption."""
    for name in list(table)[1:]:
        axes.plot(table[name], table["z"], color="C0")
    axes.set(xlabel="Radius, m", ylabel="Height, m", xlim=(0, None))
    return f"The streamlines divide the bed into {len(table)} channels that carry equal flows."


def residence_times(axes: Any, table: Table) -> str:
    """Plot a histogram of residence times, of complete passes alone if there are any, and return the caption."""
    whole = table["whole"] > 0
    seconds = table["seconds"][whole] if whole.any() else table["seconds"]
    axes.hist(seconds, bins=int(np.clip(len(seconds) // 20, 5, 60)))
    axes.set(xlabel="Residence time, s", ylabel="Number of grains")
    kind = "complete passes" if whole.any() else "grains that were in the bed from the start"
    return f"The mean over {len(seconds):,} {kind} is {seconds.mean():.4g} s, and the longest is {seconds.max():.4g} s."


def mixing(axes: Any, table: Table) -> str:
    """Plot the mixing index against time, and return the caption."""
    axes.plot(table["time"], table["mixed"], marker=".")
    axes.set(xlabel="Time, s", ylabel="Mixing index", ylim=(0, 1.1))
    return "The index is 0 when the tags are fully segregated, and 1 when they are randomly mixed."


def discharge_rate(axes: Any, table: Table) -> str:
    """Plot each outlet's discharge rate against time, and return the caption."""
    names = list(table)[1:]
    for name in names:
        axes.plot(table["time"], table[name], marker=".", label=name if 1 < len(names) <= _MAX_LABELS else None)
    axes.set(xlabel="Time, s", ylabel="Discharge rate, grains/s", ylim=(0, None))
    total = np.sum([table[name] for name in names], axis=0)
    return f"While the bed discharges, the median rate is {np.median(total[total > 0]):.4g} grains a second."


def wall_pressure(axes: Any, table: Table) -> str:
    """Plot the wall's normal and shear stress against height, and return the caption."""
    for name in ("pressure", "shear"):
        axes.plot(table[name] / 1e3, table["z"], marker=".", label=name)
    axes.set(xlabel="Stress on the vessel's sides, kPa", ylabel="Height, m")
    return f"The peak wall pressure is {np.nanmax(table['pressure']) / 1e3:.3g} kPa."


def contact_forces(axes: Any, table: Table) -> str:
    """Plot the distribution of normal forces on a logarithmic scale, and return the caption."""
    occupied = table["density"] > 0
    axes.semilogy(table["relative"][occupied], table["density"][occupied], marker=".")
    axes.set(xlabel="Normal force / mean normal force", ylabel="Probability density")
    return f"The mean normal force between grains is {table['force'][0] / table['relative'][0]:.3g} N."
