"""Rendering of one frame as a picture with its time and colour scale, or of all frames as a film."""

import os
from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image

from hpcgran.errors import InputError
from hpcgran.io.files import atomic_write
from hpcgran.io.frames import Frame
from hpcgran.io.results import open_run

from .camera import Camera
from .colouring import FIELDS, Colouring
from .raster import draw

_PICTURES, _FILMS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg"}, (".gif", ".mp4")
_SUPERSAMPLING = 2  # The picture is drawn this many times larger and then averaged down, to smooth its edges.
_SAMPLES = 7  # This many frames set a film's view and colour scale.
_MAX_SIZE = 4000  # This is the longest side that may be asked for, in pixels.


def _picture(frame: Frame, camera: Camera, colouring: Colouring, size: int) -> Image.Image:
    """Return a frame's picture, with the time and a legend or colour bar to the right of the bed."""
    rows, centre, radius, faces, owners = camera.bodies(frame)
    colours, walls = colouring.colours(frame)[rows], camera.wall_triangles(frame.time)
    fine = draw((camera.shape[0], camera.shape[1]), centre, radius, colours, faces, owners, walls)
    bed = Image.fromarray((fine * 255).astype(np.uint8)).reduce(_SUPERSAMPLING)
    sidebar = 2 * (size // 10)
    width, height = bed.width + sidebar, max(bed.height, 2 * (size // 4))
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 10}):
        figure = Figure(figsize=np.array([width + 0.01, height + 0.01]) / (size / 7), dpi=size / 7)
        figure.figimage(np.asarray(bed), 0, (height - bed.height) // 2)
        left = (bed.width + 0.08 * sidebar) / width
        figure.text(left, 0.95, f"t = {frame.time:.6g} s", va="top")
        if colouring.categories is None:
            bar = figure.add_axes((left, 0.25, 0.12 * sidebar / width, 0.5))
            figure.colorbar(colouring.scale, cax=bar, label=FIELDS[colouring.field]).outline.set_visible(False)
        else:
            patches = [Patch(color=colour) for _, colour in colouring.legend()]
            names = [name for name, _ in colouring.legend()]
            style = {"frameon": False, "handlelength": 1, "borderaxespad": 0, "borderpad": 0}
            figure.legend(patches, names, loc="center left", bbox_to_anchor=(left, 0.5), **style)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _write_mp4(path: Path, pictures: Iterator[Image.Image], rate: float) -> None:
    try:
        from imageio_ffmpeg import write_frames  # This is an optional dependency.
    except ImportError:
        raise InputError('an .mp4 film needs the viz extra, from `pip install ".[viz]"`; a .gif does not') from None
    first = next(pictures)
    encoding = {"quality": 7, "macro_block_size": 2, "output_params": ["-f", "mp4"]}
    film = write_frames(f"file:{path}", first.size, fps=rate, **encoding)
    try:
        film.send(None)
        film.send(first.tobytes())
        for picture in pictures:
            film.send(picture.tobytes())
    finally:
        film.close()


def render(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    frame: int | None = None,
    colour: str | None = None,
    cut: str = "half",
    azimuth: float = -65,
    elevation: float = 18,
    size: int = 1200,
    rate: float = 20,
) -> None:
    """Draw the run in `folder` to `output`: one frame as a .png or .jpg, or all frames as a .gif or .mp4 film.

    `frame` is by default the last that has any bodies. `colour` names the field to colour by, such as "tag" or "speed".
    `cut` removes the nearer "half" or "quarter", or "none". `azimuth` and `elevation` place the camera, in degrees.
    `size` is the bed's longer side in pixels, and `rate` is a film's frames a second.
    """
    run, output = open_run(folder), Path(output)
    if (suffix := output.suffix.lower()) not in (*_PICTURES, *_FILMS):
        raise InputError(f"{output}: give a name that ends in {', '.join([*_PICTURES, *_FILMS])}")
    if cut not in ("half", "quarter", "none") or not 100 <= size <= _MAX_SIZE or not rate > 0:
        raise InputError(f"cut must be half, quarter or none; size from 100 to {_MAX_SIZE}; and rate above 0")
    if suffix in _FILMS and frame is not None:
        raise InputError(f"{output}: a film shows every frame; leave the frame out, or make a .png")
    number = run.frames.number(max(np.flatnonzero(run.frames.sizes).tolist(), default=0) if frame is None else frame)
    samples = np.unique(np.linspace(0, number, _SAMPLES).astype(int)).tolist() if suffix in _FILMS else [number]
    colouring = Colouring(run, colour, samples)
    camera = Camera(run.scene, (run.frames[k] for k in samples), cut, azimuth, elevation, _SUPERSAMPLING * size)
    frames = run.frames if suffix in _FILMS else [run.frames[number]]
    pictures = (_picture(each, camera, colouring, size) for each in frames)
    with atomic_write(output) as partial:
        if suffix == ".mp4":
            _write_mp4(partial, pictures, rate)
        elif suffix == ".gif":
            next(pictures).save(partial, "gif", save_all=True, append_images=pictures, duration=1000 / rate, loop=0)
        else:
            next(pictures).save(partial, _PICTURES[suffix], quality=92)
