"""The analysis report: a CSV table and a figure for each measure of a run, and one self-contained HTML page."""

import base64
import csv
import functools
import html
import os
from collections.abc import Callable
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from hpcgran.errors import InputError
from hpcgran.io.files import atomic_write
from hpcgran.io.frames import Frame
from hpcgran.io.results import Results, open_run
from hpcgran.pictures import render

from . import flow, loads, neighbours, plots, porosity
from .container import Container, Table

_NEARLY_FULL = 0.95  # The default frame has at least this fraction of the grains of the fullest frame.
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
_PAGE = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title>
<style>
body {{ font: 16px/1.45 system-ui, sans-serif; color: #222; max-width: 1180px; margin: 2em auto; padding: 0 1em }}
main, header {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26em, 100%), 1fr)); gap: 1em 3em }}
header {{ align-items: center }} img {{ max-width: 100%; max-height: 40em }} h2 {{ font-size: 1.1em; margin-bottom: 0 }}
p {{ margin: .3em 0; color: #555 }} th {{ text-align: left; font-weight: normal; color: #555; padding-right: 2em }}
</style>
<header><div><h1>{title}</h1><table>{facts}</table></div>{picture}</header>
<main>{sections}</main>
{omitted}
</html>
"""


def write_table(path: Path, table: Table) -> None:
    """Write a table as a CSV file with a header row. A NaN becomes an empty cell."""
    rows = zip(*(np.asarray(column).tolist() for column in table.values()), strict=True)
    with atomic_write(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(table)
        cells = (["" if np.isnan(value) else value for value in row] for row in rows)
        csv.writer(file, lineterminator="\n").writerows(cells)


def _measures(run: Results, frame: Frame, vessel: str | None, channels: int) -> dict[str, Callable[[], Table]]:
    """Return a function that computes each measure, by name, in the order of the report."""
    profiles = functools.cache(lambda: flow.velocity_profiles(run, vessel))
    of_frame = porosity.packing_fraction, porosity.radial_porosity, porosity.axial_porosity
    of_frame += neighbours.coordination, neighbours.pair_correlation, loads.wall_pressure  # type: ignore[assignment]
    return {
        **{measure.__name__: functools.partial(measure, frame, run.scene, vessel) for measure in of_frame},
        "contact_forces": lambda: loads.contact_forces(frame),
        "discharge_rate": lambda: flow.discharge_rate(run),
        "velocity_profiles": profiles,
        "streamlines": lambda: flow.streamlines(profiles(), channels),
        "residence_times": lambda: flow.residence_times(run),
        "mixing": lambda: flow.mixing(run, vessel),
    }


def _embedded_image(path: Path, description: str) -> str:
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}">'


def _section(path: Path, title: str, table: Table) -> str:
    """Draw a measure's figure to `path`, whose stem names the measure, and return its section of the page."""
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(6, 3.6), dpi=140, layout="constrained")
        axes = figure.subplots()
        caption = getattr(plots, path.stem)(axes, table)
        if axes.get_legend_handles_labels()[0]:
            axes.legend()
        if axes.get_yscale() == "log":
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
        figure.savefig(path)
    return f"<section><h2>{title}</h2><p>{html.escape(caption)}</p>{_embedded_image(path, title)}</section>"


def _summary_rows(run: Results, frame: Frame, number: int, tables: dict[str, Table]) -> str:
    """Return the HTML rows of the table at the head of the report."""
    facts = {"Frame analysed": f"{number}, at t = {frame.time:g} s", "Grains in the frame": f"{len(frame):,}"}
    if packing := tables.get("packing_fraction"):
        fraction, low, high = (column[0] for column in packing.values())
        facts["Packing fraction"] = f"{fraction:.4f}, from z = {low:.3g} to {high:.3g} m"
    if len(run.log["time"]):
        facts["Simulated time"] = f"{run.log['time'][-1]:g} s, in steps of {run.summary['dt']:g} s"
        for name in run.scene.outlet_names:
            facts[f"Grains discharged by {name}"] = f"{run.log[f'outlet.{name}.count'][-1]:,}"
        facts["Mean overlap"] = f"{run.log['overlap.mean'].mean():.3%} of a diameter"
        ranks = f"{run.summary['ranks']} {run.summary['device'].upper()} rank(s)"
        facts["Wall time for stepping"] = f"{run.summary['stepping_seconds']:,.1f} s on {ranks}"
    return "".join(f"<tr><th>{html.escape(name)}<td>{html.escape(value)}" for name, value in facts.items())


def analyze(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    frame: int | None = None,
    vessel: str | None = None,
    channels: int = 5,
) -> Path:
    """Compute every measure that applies to the run in `folder`, and return the path of the HTML report.

    The tables, figures and report go into `output`, by default the run's `analysis` folder. The bed's structure is
    measured in one `frame`, by default the last that has at least 95 % as many grains as the fullest. `vessel` names
    the revolved wall that sets the axis, and `channels` is the number of flow channels for the streamlines. Named
    bodies are left out. The report lists each measure that does not apply, with the reason.
    """
    run, output = open_run(folder).of_grains(), Path(folder, "analysis") if output is None else Path(output)
    Container(run.scene, vessel)  # This refuses an unknown vessel before anything is written.
    sizes = np.array(run.frames.sizes)
    if frame is None and len(sizes):
        frame = int(np.flatnonzero(sizes >= _NEARLY_FULL * sizes.max())[-1])
    number = run.frames.number(frame)
    chosen, tables, sections, omitted = run.frames[number], dict[str, Table](), [], []
    output.mkdir(parents=True, exist_ok=True)
    for name, measure in _measures(run, chosen, vessel, channels).items():
        title, paths = name.replace("_", " ").capitalize(), (output / f"{name}.csv", output / f"{name}.png")
        try:
            tables[name] = measure()
        except InputError as error:
            omitted.append(f"<p>{title}: {html.escape(str(error))}.</p>")
            for path in paths:  # An earlier analysis may have left these.
                path.unlink(missing_ok=True)
            continue
        write_table(paths[0], tables[name])
        sections += [_section(paths[1], title, tables[name])] if hasattr(plots, name) else []
    render(folder, output / "bed.png", frame=number, size=900)
    page = _PAGE.format(
        title=html.escape(Path(folder).absolute().name),
        facts=_summary_rows(run, chosen, number, tables),
        picture=_embedded_image(output / "bed.png", "A cut-away view of the bed"),
        sections="\n".join(sections),
        omitted="<h2>Left out</h2>" * bool(omitted) + "".join(omitted),
    )
    with atomic_write(output / "report.html") as partial:
        partial.write_text(page, encoding="utf-8")
    return output / "report.html"
