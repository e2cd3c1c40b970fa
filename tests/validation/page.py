"""Runs the validation studies, and writes docs/validation.md from their results."""

import json
from typing import NamedTuple

from matplotlib.figure import Figure
from scenes import ROOT

DOCS, KEPT = ROOT / "docs", ROOT / "benchmarks/.work/validation"
STUDIES = {}

HEAD = """# Validation

This page compares hpcgran with exact answers, published correlations and other codes. Each section describes one
study, and sets the published result beside hpcgran's. Every setting has its default value, or the value in the
shipped scene, unless the section names another.

`make validate` runs every study and writes this page, in about 15 minutes on one core. The first time, it
installs LAMMPS as [the benchmarks](performance.md) do, and runs it for 20 minutes more. To repeat one study, give the
name of its function in `tests/validation`, as in `make validate ARGS=packing`.

The studies from "Convergence on 220 spheres" onwards repeat examples from the papers that describe the method:
Anitescu, Math. Program. 105 (2006); Negrut, Tasora and Anitescu, DSCC 2008; and Tasora and Anitescu, Comput.
Methods Appl. Mech. Eng. 200 (2011). The papers give their set-ups only in outline, so each section says what was
chosen here.
"""


class Row(NamedTuple):
    what: str
    published: str
    ours: str


def study(title, reference="Published"):
    """Register a study, which yields rows, paragraphs and at most one figure.

    Its docstring opens its section, and `reference` heads the column of the figures that it is compared with.
    """

    def register(function):
        STUDIES[function.__name__] = title, reference, function
        return function

    return register


def panels(columns, rows=1):
    figure = Figure(figsize=(3.6 * columns, 2.9 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).ravel()


def label(axes, title, x, y):
    axes.set(title=title, xlabel=x, ylabel=y)
    axes.title.set_size(10)
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize=8)


def run(name):
    title, reference, function = STUDIES[name]
    parts = list(function())
    text = [f"## {title}", "\n".join(line.strip() for line in function.__doc__.strip().splitlines())]
    if rows := [f"| {' | '.join(part)} |" for part in parts if isinstance(part, Row)]:
        text.append("\n".join([f"| What | {reference} | hpcgran |", "|---|---|---|", *rows]))
    for part in parts:
        if isinstance(part, Figure):
            (DOCS / "validation").mkdir(exist_ok=True)
            part.savefig(DOCS / f"validation/{name}.png", dpi=80)
            text.append(f"![{title}](validation/{name}.png)")
        elif isinstance(part, str):
            text.append(part)
    KEPT.mkdir(parents=True, exist_ok=True)
    (KEPT / f"{name}.json").write_text(json.dumps("\n\n".join(text)))
    print("\n\n".join(text), "\n", flush=True)


def write():
    sections = (json.loads(path.read_text()) for name in STUDIES if (path := KEPT / f"{name}.json").exists())
    (DOCS / "validation.md").write_text("\n\n".join([HEAD.rstrip(), *sections]) + "\n")
