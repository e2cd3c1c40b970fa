"""Beds against published correlations and other codes."""

import functools
import math
import tempfile
from pathlib import Path

import numpy as np
from scenes import DENSITY, MASS, D, G, follow, poured, revolved, scene, write_obj

from hpcgran import Grains, Material, Mesh, Run, Scene, Simulation, analysis
from hpcgran.analysis.porosity import de_klerk
from hpcgran.geometry.surfaces import Surface

from .page import Row, label, panels, study

HOLES = np.array([8, 11, 15])


@functools.cache
def discharge(hole, height, friction=0.3):
    """Return the rate at which grains leave by a hole in a flat floor, in m³ of bed a second. The hole's width and the
    bed's height are in diameters.
    """
    wall = revolved(((hole / 2 + 6) * D, 9), ((hole / 2 + 6) * D, 0), (hole / 2 * D, 0))
    grains = Grains(material="grain", diameter=D, fill="vessel", height=height * D)
    simulation = Simulation(source := scene(grains, walls=[wall], outlets=[{"below": -D}], friction=friction))
    packing = analysis.packing_fraction(simulation.frame(), source)["packing_fraction"][0]
    simulation.run(0.4)
    counts = follow(simulation, 1.6 * 8 / hole)["outlet.outlet0.count"]
    return (counts[-1] - counts[0]) / ((len(counts) - 1) * simulation.dt) * MASS / (DENSITY * packing)


def beverloo_law(hole):
    return 0.58 * math.sqrt(G) * ((hole - 1.4) * D) ** 2.5


@study("Beverloo's law")
def beverloo():
    """Spheres of diameter d drain through a round hole of diameter D in the flat floor of a cylinder. The cylinder is
    12 d wider than the hole, and is filled to a height of 36 d. Beverloo's law gives the mass that leaves each
    second as W = 0.58 ρ sqrt(g) (D − 1.4 d)^2.5, where ρ is the bed's bulk density. Each figure is the measured rate
    divided by W.
    """
    yield Row(
        "Holes of 8, 11 and 15 d, at a friction of 0.3",
        "1",
        ", ".join(f"{discharge(hole, 36) / beverloo_law(hole):.2f}" for hole in HOLES),
    )
    yield Row(
        "The hole of 8 d, under a bed twice as high",
        "The height has no effect",
        f"{discharge(8, 72) / beverloo_law(8):.2f}",
    )
    yield Row(
        "The hole of 8 d, at frictions of 0.1, 0.2 and 0.5",
        "The law has no friction",
        ", ".join(f"{discharge(8, 36, mu) / beverloo_law(8):.2f}" for mu in (0.1, 0.2, 0.5)),
    )
    yield "The rate falls as the friction rises. The law's constants are fitted, and take no account of friction."


def porosity_near_wall():
    """Return distances from the wall in diameters, the porosity at each, and de Klerk's fit at each."""
    source = scene(poured(9000), walls=[revolved((8 * D, 4), (8 * D, 0), (0, 0))], friction=0.3)
    table = analysis.radial_porosity(Simulation(source).frame(), source)
    near = table["from_wall"] < 5
    return (
        table["from_wall"][near],
        table["porosity"][near],
        de_klerk(table["from_wall"][near], table["porosity"][~near][3:].mean()),
    )


@study("Radial porosity")
def porosity():
    """Spheres form layers beside a wall, so the porosity oscillates with the distance from it. Here 9,000 spheres with
    a friction of 0.3 are poured into a cylinder 16 diameters wide. The porosity within 5 diameters of the wall is
    compared with de Klerk's fit to measurements (2003).
    """
    distance, ours, fit = porosity_near_wall()
    figure, (axes,) = panels(1)
    axes.plot(distance, fit, label="de Klerk")
    axes.plot(distance, ours, ".", label="hpcgran")
    label(axes, "Porosity", "from the wall, d", "")
    yield Row(
        "Root mean square difference from the fit",
        "11 %, for the fit's own data",
        f"{np.sqrt(np.mean((ours / fit - 1) ** 2)):.0%}",
    )
    yield figure


@study("Random packings")
def packing():
    """This study pours 5,000 spheres into a periodic box 12 diameters square, lets them rest for 1.5 s, and measures
    the bed from 6 to 22 diameters above the floor. Each row gives the packing fraction and the mean number of
    contacts on a sphere. A contact counts if it carries more than 5 % of a sphere's weight, and spheres with fewer
    than four contacts (rattlers) are left out of the mean. The published figures are from Agnolin and Roux (2007),
    who compressed their packings evenly from all sides.
    """
    for friction, published in ((0.0, "0.639, with 6 contacts"), (0.3, "0.593, with 4.5")):
        domain = {"periodic": dict.fromkeys("xy", (0, 12 * D))}
        simulation = Simulation(scene(poured(5000, fill="floor"), friction=friction, domain=domain))
        simulation.run(1.5)
        z, contacts = simulation.frame().position[:, 2] / D, simulation.contacts()
        pairs = np.column_stack([contacts.first, contacts.second])[
            (contacts.second >= 0) & (np.linalg.norm(contacts.force, axis=1) > 0.05 * MASS * G)
        ]
        counts, middle = np.bincount(pairs.ravel(), minlength=len(z)), (z > 6) & (z < 22)
        caps = np.clip(np.array([[22.0], [6.0]]) - z, -0.5, 0.5)
        fraction = np.subtract(*(math.pi * (caps / 4 - caps**3 / 3)).sum(axis=1)) / (144 * 16)
        yield Row(f"Friction {friction}", published, f"{fraction:.3f}, with {counts[middle & (counts > 3)].mean():.1f}")
    yield (
        "With friction a packing depends on how it was made, and one that is poured need not match one "
        "that is compressed."
    )


def slot_rate(folder):
    """Return the slot hopper's steady rate of discharge, in g/s."""
    d = 0.00224
    halves = [
        [(side * x * d, y * d, z * d) for y in (-2, 4.5)] for side in (-1, 1) for x, z in ((5.6, 0), (28, 0), (28, 120))
    ]
    floor = write_obj(
        folder / "slot.obj", *Surface.joined([Surface.of_grid(np.array(each)) for each in (halves[:3], halves[3:])])
    )
    materials = {"glass": Material(density=2500, friction=0.2, restitution=0.94)}
    grains, wall = (
        Grains(material="glass", diameter=d, count=6790, fill="bin"),
        Mesh(name="bin", file=floor, material="glass"),
    )
    source = Scene(
        run=Run(duration=0.9),
        materials=materials,
        walls=[wall],
        grains=[grains],
        outlets=[{"below": -d}],
        domain={"periodic": {"y": (0, 2.5 * d)}},
    )
    log = follow(source)
    steady = (log["time"] > 0.1) & (log["time"] < 0.8)
    return 1e3 * 2500 * math.pi / 6 * d**3 * np.polyfit(log["time"][steady], log["outlet.outlet0.count"][steady], 1)[0]


@study("The slot hopper")
def slot():
    """A flat-bottomed bin, given as a triangle mesh, holds 6,790 spheres of 2.24 mm with a friction of 0.2 and a
    restitution of 0.94. The bin is 56 diameters wide, and is periodic over a depth of 2.5 diameters. The spheres
    leave through a slot 11.2 diameters wide, and the rate is measured from 0.1 s to 0.8 s. The published rate is
    from the soft-sphere simulations of Anand and others (2008).
    """
    with tempfile.TemporaryDirectory() as folder:
        yield Row("Rate of discharge", "82.1 g/s; another code gets 85 to 92", f"{slot_rate(Path(folder)):.1f} g/s")
