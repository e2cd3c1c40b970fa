"""Run the benchmarks, print each figure beside its target, and exit with status 1 if any target is missed."""

import argparse
import dataclasses
import os
from pathlib import Path

from . import cluster, comparisons, costs, gpu, multibody, reactors, scaling, shapes, sizes
from .beds import BEDS
from .measures import MISSED

ALL = (
    costs.sweep, costs.startup, comparisons.standard, comparisons.others, comparisons.tradeoff,
    comparisons.stabilisation, comparisons.rest, scaling.scaling, costs.million, cluster.balance, cluster.writing,
    cluster.memory, reactors.fills, reactors.handover, reactors.hourglass, reactors.cycles, reactors.column,
    shapes.heaps, shapes.mesh, multibody.fleet, multibody.forklift, multibody.rover,
    sizes.features, sizes.commands, gpu.gpu_counts, gpu.gpu,
)  # fmt: skip
"""The sections. Each takes the standard bed, and its one-line docstring is printed as its heading."""

sections = {section.__name__: section for section in ALL}
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; by default all, in about two hours")
parser.add_argument("--bed", type=Path, help="a CSV file of x,y,z to use in place of the standard bed's pour")
options = parser.parse_args()
if unknown := set(options.sections) - set(sections):
    parser.error(f"there is no section named {unknown.pop()}")

os.environ["HPCGRAN_DEVICE"] = "cpu"  # A section that wants the GPU asks for it by name.
for name in options.sections or sections:
    print(f"{name}: {sections[name].__doc__}", flush=True)
    sections[name](dataclasses.replace(BEDS["standard"], given=options.bed and options.bed.absolute()))
raise SystemExit(f"Missed: {'; '.join(MISSED)}" if MISSED else 0)
