"""The `hpcgran` command line. Each command imports what it needs only when it runs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hpcgran import __version__
from hpcgran.interruptions import catch_signals

app = typer.Typer(
    help="Simulate rigid grains with hard frictional contacts. Run any command alone, or under mpiexec or srun.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SceneArgument = Annotated[str, typer.Argument(metavar="SCENE", help="A TOML file, or a shipped scene's name.")]
SettingsOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a scene key, as in run.duration=5.")
]
FolderArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The results folder of a run.")]
FrameOption = Annotated[int | None, typer.Option(help="The frame, from 0, or negative from the end. Default: last.")]
DeviceOption = Annotated[Literal["auto", "cpu", "gpu"], typer.Option(help="The device. auto prints what it chose.")]
WallTimeOption = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Stop at a checkpoint within this wall time, such as 90m or 12:00:00."),
]
Universe = Literal["material", "tag", "passes", "id"]


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"hpcgran {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def example(name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The scene to print.")] = None) -> None:
    """List the shipped scenes, or print one to copy and edit."""
    from .errors import reporting_errors
    from .scenes import show_example

    with reporting_errors() as is_root:
        show_example(name, is_root)


@app.command()
def check(
    scene: SceneArgument,
    settings: SettingsOption = None,
    ranks: Annotated[int | None, typer.Option(min=1, max=10**6, help="Plan for this many MPI ranks.")] = None,
) -> None:
    """Validate a scene. Print its bodies, time step, memory and rank grid."""
    from .errors import reporting_errors
    from .scenes import check_scene

    with reporting_errors():
        check_scene(scene, settings or [], ranks)


@app.command()
def run(
    scene: SceneArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder for the results.")],
    device: DeviceOption = "auto",
    wall_time: WallTimeOption = None,
    settings: SettingsOption = None,
) -> None:
    """Run a scene, and write its results to a new folder."""
    with catch_signals():  # Signals are caught before the slow imports, so that an early one also ends in a checkpoint.
        from .errors import reporting_errors
        from .runs import run_scene

        with reporting_errors():
            run_scene(scene, output, settings or [], device=device, wall_time=wall_time)


@app.command()
def resume(
    folder: FolderArgument,
    device: DeviceOption = "auto",
    wall_time: WallTimeOption = None,
    settings: SettingsOption = None,
) -> None:
    """Continue a run from its newest checkpoint. The number of ranks may differ from before."""
    with catch_signals():
        from .errors import reporting_errors
        from .runs import resume_run

        with reporting_errors():
            resume_run(folder, settings or [], device=device, wall_time=wall_time)


@app.command()
def solve(
    problem: Annotated[Path, typer.Argument(metavar="PROBLEM.hdf5", help="An FCLIB local or global problem.")],
    method: Annotated[Literal["auto", "pgs", "pgj", "apgd", "spg"], typer.Option(help="The solver method.")] = "auto",
    friction_law: Annotated[Literal["coulomb", "convex"], typer.Option(help="The friction law.")] = "coulomb",
    tolerance: Annotated[float, typer.Option(min=0, help="Stop at this relative error.")] = 1e-8,
    iterations: Annotated[int, typer.Option(min=1, max=10**7, help="Stop after this many iterations.")] = 100_000,
    omega: Annotated[float | None, typer.Option(help="The over-relaxation factor, for pgs and pgj.")] = None,
    smoothing: Annotated[float, typer.Option(help="The fraction of each update kept, for pgs and pgj.")] = 1.0,
    symmetric: Annotated[bool, typer.Option("--symmetric", help="Reverse every second sweep, for pgs.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    history: Annotated[Path | None, typer.Option(help="Write each iteration's error to this CSV file.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the solution to this HDF5 file.")] = None,
) -> None:
    """Solve a frictional contact problem from an FCLIB file."""
    from .errors import reporting_errors
    from .fclib import solve_file

    options: dict[str, object] = {"method": method, "friction_law": friction_law, "residual": tolerance}
    options |= {"sweeps": iterations, "omega": omega, "smoothing": smoothing, "symmetric": symmetric}
    with reporting_errors():
        solve_file(problem, options, as_json, history, output)


@app.command()
def analyze(
    folder: FolderArgument,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: DIR/analysis.")] = None,
    frame: Annotated[int | None, typer.Option(help="The frame to measure. Default: last nearly full.")] = None,
    vessel: Annotated[str | None, typer.Option(help="The vessel's revolved wall. Default: the filled one.")] = None,
    channels: Annotated[int, typer.Option(min=2, max=100, help="The number of flow channels for streamlines.")] = 5,
) -> None:
    """Measure a run's bed and flow. Write figures, CSV tables and an HTML report."""
    from hpcgran import analyze

    from .errors import on_root

    on_root(lambda: print(f"The report is {analyze(folder, output, frame=frame, vessel=vessel, channels=channels)}"))


@app.command()
def render(
    folder: FolderArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="A .png, .jpg, .gif or .mp4 file.")],
    frame: FrameOption = None,
    colour: Annotated[str | None, typer.Option("--colour", "--color", help="A field, such as tag or speed.")] = None,
    cut: Annotated[Literal["half", "quarter", "none"], typer.Option(help="The near part to cut away.")] = "half",
    azimuth: Annotated[float, typer.Option(min=-360, max=360, help="The camera's angle from x, in degrees.")] = -65,
    elevation: Annotated[float, typer.Option(min=-90, max=90, help="The camera's elevation, in degrees.")] = 18,
    size: Annotated[int, typer.Option(help="The bed's longer side, in pixels.")] = 1200,
    rate: Annotated[float, typer.Option(help="A film's frame rate, in frames a second.")] = 20,
) -> None:
    """Draw a cut-away picture of one frame, or a film of all frames."""
    from hpcgran import render

    from .errors import on_root

    view: dict[str, Any] = {"cut": cut, "azimuth": azimuth, "elevation": elevation, "size": size}
    on_root(lambda: render(folder, output, frame=frame, colour=colour, rate=rate, **view))


@app.command()
def export(
    folder: FolderArgument,
    kind: Annotated[
        Literal["serpent", "openmc", "hxf", "lammps", "csv", "fclib"],
        typer.Option("--format", case_sensitive=False, help="The format. hxf writes a folder of all frames."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="A new file, or folder for hxf.")],
    frame: FrameOption = None,
    universe: Annotated[Universe, typer.Option(help="The field that names each grain's universe.")] = "material",
    step: Annotated[int | None, typer.Option(min=1, help="The step to export as fclib. Default: last.")] = None,
) -> None:
    """Write a bed or a contact problem in another code's format."""
    from hpcgran import InputError, export

    from .errors import on_root, reporting_errors

    with reporting_errors():
        if (frame if kind == "fclib" else step) is not None:
            raise InputError("fclib takes --step, and the other formats take --frame")
        if kind == "fclib":
            from .fclib import export_step

            return export_step(folder, step, output)
    on_root(lambda: export(folder, kind, output, frame=frame, universe=universe))


@app.command()
def doctor() -> None:
    """Check the installation's MPI, HDF5, compile cache and GPU. Launch it as you would launch a run."""
    from .doctor import run_checks
    from .errors import reporting_errors

    with reporting_errors() as is_root:
        run_checks(is_root)


def main() -> None:
    """Run the command that the process's arguments name, and exit with its status."""
    app(prog_name="hpcgran")
