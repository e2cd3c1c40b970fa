"""The `hpcgran` command. Each command imports what it needs when it runs, so that help is quick."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hpcgran import __version__
from hpcgran.interruptions import catching

app = typer.Typer(
    help="Simulate rigid grains with hard frictional contacts. Run any command alone, or under mpiexec or srun.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SceneArgument = Annotated[str, typer.Argument(metavar="SCENE", help="A TOML file, or a shipped scene's name.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key, such as run.duration=5.")
]
FolderArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.")]
FrameOption = Annotated[int | None, typer.Option(help="Counted from 0, or from the end. By default the last.")]
DeviceOption = Annotated[Literal["auto", "cpu", "gpu"], typer.Option(help="Where to compute. auto says what it chose.")]
WallTime = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Stop at a checkpoint before this long has passed, such as 90m or 12:00:00."),
]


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
def example(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the shipped scenes, or print one to start from."""
    from .commands import show_example
    from .failures import reported

    with reported() as root:
        show_example(name, root)


@app.command()
def check(
    scene: SceneArgument,
    settings: Settings = None,
    ranks: Annotated[int | None, typer.Option(min=1, max=10**6, help="Plan for this many ranks.")] = None,
) -> None:
    """Validate a scene, and print its bodies, time step, memory and rank grid."""
    from .commands import check_scene
    from .failures import reported

    with reported():
        check_scene(scene, settings or [], ranks)


@app.command()
def run(
    scene: SceneArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder for the results.")],
    device: DeviceOption = "auto",
    wall_time: WallTime = None,
    settings: Settings = None,
) -> None:
    """Run a scene."""
    with catching():  # from the start, so that an early signal also ends in a checkpoint
        from .failures import reported
        from .running import run_scene

        with reported():
            run_scene(scene, output, settings or [], device=device, wall_time=wall_time)


@app.command()
def resume(
    folder: FolderArgument, device: DeviceOption = "auto", wall_time: WallTime = None, settings: Settings = None
) -> None:
    """Continue from the newest checkpoint, on any number of ranks."""
    with catching():
        from .failures import reported
        from .running import resume_run

        with reported():
            resume_run(folder, settings or [], device=device, wall_time=wall_time)


@app.command()
def solve(
    problem: Annotated[Path, typer.Argument(metavar="PROBLEM.hdf5", help="An FCLIB local or global problem.")],
    method: Annotated[Literal["auto", "pgs", "pgj", "apgd", "spg"], typer.Option(help="How to iterate.")] = "auto",
    friction_law: Annotated[Literal["coulomb", "convex"], typer.Option(help="Which problem to solve.")] = "coulomb",
    tolerance: Annotated[float, typer.Option(min=0, help="Stop at this relative error.")] = 1e-8,
    iterations: Annotated[int, typer.Option(min=1, max=10**7, help="Stop at this count.")] = 100_000,
    omega: Annotated[float | None, typer.Option(help="Over-relaxation, for pgs and pgj.")] = None,
    smoothing: Annotated[float, typer.Option(help="lambda, for pgs and pgj.")] = 1.0,
    symmetric: Annotated[bool, typer.Option("--symmetric", help="Sweep both ways, for pgs.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    history: Annotated[Path | None, typer.Option(help="Write each iteration's error to this CSV file.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write r and u to this HDF5 file.")] = None,
) -> None:
    """Solve an FCLIB problem."""
    from .failures import reported
    from .problems import solve_file

    options: dict[str, object] = {
        "method": method,
        "friction_law": friction_law,
        "residual": tolerance,
        "sweeps": iterations,
    }
    options |= {"omega": omega, "smoothing": smoothing, "symmetric": symmetric}
    with reported():
        solve_file(problem, options, as_json, history, output)


@app.command()
def analyze(
    folder: FolderArgument,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="DIR", help="Or DIR/analysis.")] = None,
    frame: Annotated[int | None, typer.Option(help="For the bed's structure. By default the last nearly full.")] = None,
    vessel: Annotated[str | None, typer.Option(help="A revolved wall. By default the one that was filled.")] = None,
    channels: Annotated[int, typer.Option(min=2, max=100, help="Of equal flow, for the streamlines.")] = 5,
) -> None:
    """Make figures, CSV tables and one HTML report of a run."""
    from hpcgran import analyze

    from .failures import on_root

    on_root(lambda: print(f"The report is {analyze(folder, output, frame=frame, vessel=vessel, channels=channels)}"))


@app.command()
def render(
    folder: FolderArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="A .png, .jpg, .gif or .mp4 file.")],
    frame: FrameOption = None,
    colour: Annotated[str | None, typer.Option("--colour", "--color", help="A field, such as tag or speed.")] = None,
    cut: Annotated[Literal["half", "quarter", "none"], typer.Option(help="What to take away.")] = "half",
    azimuth: Annotated[float, typer.Option(min=-360, max=360, help="Of the eye, in degrees from x.")] = -65,
    elevation: Annotated[float, typer.Option(min=-90, max=90, help="Of the eye, in degrees.")] = 18,
    size: Annotated[int, typer.Option(help="The bed's longer side, in pixels.")] = 1200,
    rate: Annotated[float, typer.Option(help="A film's frames a second.")] = 20,
) -> None:
    """Draw a cut-away picture of one frame, or a film of all."""
    from hpcgran import render

    from .failures import on_root

    view: dict[str, Any] = {"cut": cut, "azimuth": azimuth, "elevation": elevation, "size": size}
    on_root(lambda: render(folder, output, frame=frame, colour=colour, rate=rate, **view))


@app.command()
def export(
    folder: FolderArgument,
    kind: Annotated[
        Literal["serpent", "openmc", "hxf", "lammps", "csv", "fclib"],
        typer.Option("--format", case_sensitive=False, help="hxf is a folder of all frames."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="A new file.")],
    frame: FrameOption = None,
    universe: Annotated[Literal["material", "tag", "passes", "id"], typer.Option(help="What names it.")] = "material",
    step: Annotated[int | None, typer.Option(min=1, help="For fclib: a step of the log. By default the last.")] = None,
) -> None:
    """Write part of a run in another code's format."""
    from hpcgran import InputError, export

    from .failures import on_root, reported

    with reported():
        if (frame if kind == "fclib" else step) is not None:
            raise InputError("fclib takes --step, and the other formats take --frame")
        if kind == "fclib":
            from .problems import export_step

            return export_step(folder, step, output)
    on_root(lambda: export(folder, kind, output, frame=frame, universe=universe))


@app.command()
def doctor() -> None:
    """Say which MPI, HDF5 and GPU are in use, and what is wrong. Run it as you would run a scene."""
    from .doctor import examine
    from .failures import reported

    with reported() as root:
        examine(root)


def main() -> None:
    app(prog_name="hpcgran")
