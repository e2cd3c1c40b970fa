"""The `hpcgran` command. Each command imports what it needs when it runs, so that help is quick."""

from pathlib import Path
from typing import Annotated, Literal

import typer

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
DeviceOption = Annotated[Literal["auto", "cpu", "gpu"], typer.Option(help="Where to compute. auto says what it chose.")]
WallTime = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Stop at a checkpoint before this long has passed, such as 90m or 12:00:00."),
]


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
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of an earlier run.")],
    device: DeviceOption = "auto",
    wall_time: WallTime = None,
    settings: Settings = None,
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
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.")],
    kind: Annotated[Literal["fclib"], typer.Option("--format", help="fclib: one step's contact problem.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="The file to write.")],
    step: Annotated[int | None, typer.Option(min=1, help="A step of the log. By default the last.")] = None,
) -> None:
    """Write part of a run in another code's format."""
    from .failures import reported
    from .problems import export_step

    with reported():
        export_step(folder, step, output)


@app.command()
def doctor() -> None:
    """Say which MPI, HDF5 and GPU are in use, and what is wrong. Run it as you would run a scene."""
    from .doctor import examine
    from .failures import reported

    with reported() as root:
        examine(root)


def main() -> None:
    app(prog_name="hpcgran")
