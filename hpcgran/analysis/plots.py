"""A figure for each table. Each function draws on one set of axes, and returns a sentence on what it shows."""

from typing import Any

import numpy as np

from .container import Table
from .porosity import de_klerk

_MOST_LABELS = 10


def _grid(table: Table, name: str) -> Any:
    return table[name].reshape(len(np.unique(table["z"])), -1)


def radial_porosity(axes: Any, table: Table) -> str:
    distance, porosity = table["from_wall"], table["porosity"]
    inner = distance > min(4, distance.max() / 2)
    core = np.average(porosity[inner], weights=(table["r"] * np.gradient(table["r"]))[inner])
    fine = np.linspace(0, min(distance.max(), 8), 400)
    axes.plot(distance, porosity, label="this bed")
    axes.plot(fine, de_klerk(fine, core), "--", color="0.5", linewidth=1, label="de Klerk's fit")
    axes.set(xlabel="Distance from the outer wall, in diameters", ylabel="Porosity", ylim=(0, 1), xlim=(0, None))
    return f"Away from the outer wall the porosity is {core:.3f}."


def axial_porosity(axes: Any, table: Table) -> str:
    axes.plot(table["z"], table["porosity"], linewidth=1)
    axes.set(xlabel="Height, m", ylabel="Porosity", ylim=(0, 1))
    return "In slices a tenth of a diameter thick."


def coordination(axes: Any, table: Table) -> str:
    contacts, share = table["contacts"], table["share"]
    axes.bar(contacts, share)
    axes.set(xlabel="Grains touched", ylabel="Share of grains")
    return f"A grain in the bulk touches {contacts @ share:.2f} others on average."


def pair_correlation(axes: Any, table: Table) -> str:
    axes.plot(table["distance"], table["g"])
    axes.set(xlabel="Distance between centres, in diameters", ylabel="g", ylim=(0, 3), xlim=(0.5, None))
    return f"The highest peak is {table['g'].max():.1f}, at {table['distance'][table['g'].argmax()]:.2f} diameters."


def velocity_profiles(axes: Any, table: Table) -> str:
    r, z, vertical, solid = (_grid(table, name) for name in ("r", "z", "vertical", "solid"))
    fraction = solid / r
    vertical = np.where(fraction > 0.3 * np.percentile(fraction[solid > 0], 90), vertical, np.nan)
    widths = np.isfinite(vertical).sum(axis=1)
    rows = np.flatnonzero(widths >= 0.7 * widths.max())
    for row in np.unique(rows[(np.array([0.02, 0.2, 0.4, 0.6, 0.8]) * len(rows)).astype(int)]):
        axes.plot(r[row], vertical[row], label=f"z = {z[row, 0]:.3g} m")
    axes.set(xlabel="Radius, m", ylabel="Vertical velocity, m/s")
    return "Means over the run, where the bed is dense."


def streamlines(axes: Any, table: Table) -> str:
    for name in list(table)[1:]:
        axes.plot(table[name], table["z"], color="C0")
    axes.set(xlabel="Radius, m", ylabel="Height, m", xlim=(0, None))
    return f"The boundaries of {len(table)} channels that carry equal flows."


def residence_times(axes: Any, table: Table) -> str:
    whole = table["whole"] > 0
    seconds = table["seconds"][whole] if whole.any() else table["seconds"]
    axes.hist(seconds, bins=int(np.clip(len(seconds) // 20, 5, 60)))
    axes.set(xlabel="Time in the bed, s", ylabel="Grains")
    kind = "whole passes" if whole.any() else "grains that were there from the start"
    return f"Of {len(seconds):,} {kind}, the mean is {seconds.mean():.4g} s and the longest {seconds.max():.4g} s."


def mixing(axes: Any, table: Table) -> str:
    axes.plot(table["time"], table["mixed"], marker=".")
    axes.set(xlabel="Time, s", ylabel="Mixed", ylim=(0, 1.1))
    return "0 is zones that are wholly apart, and 1 is a random mixture of the tags."


def discharge_rate(axes: Any, table: Table) -> str:
    names = list(table)[1:]
    for name in names:
        axes.plot(table["time"], table[name], marker=".", label=name if 1 < len(names) <= _MOST_LABELS else None)
    axes.set(xlabel="Time, s", ylabel="Grains a second", ylim=(0, None))
    total = np.sum([table[name] for name in names], axis=0)
    return f"While grains leave, the median is {np.median(total[total > 0]):.4g} a second."


def wall_pressure(axes: Any, table: Table) -> str:
    for name in ("pressure", "shear"):
        axes.plot(table[name] / 1e3, table["z"], marker=".", label=name)
    axes.set(xlabel="On the vessel's sides, kPa", ylabel="Height, m")
    return f"The greatest pressure is {np.nanmax(table['pressure']) / 1e3:.3g} kPa."


def contact_forces(axes: Any, table: Table) -> str:
    seen = table["density"] > 0
    axes.semilogy(table["relative"][seen], table["density"][seen], marker=".")
    axes.set(xlabel="Normal force over its mean", ylabel="Probability density")
    return f"The mean normal force between grains is {table['force'][0] / table['relative'][0]:.3g} N."
