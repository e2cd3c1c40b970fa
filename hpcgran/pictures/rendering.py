"""A frame as a picture with its scale and time, and all frames as a film."""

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
from hpcgran.io.files import replacing
from hpcgran.io.frames import Frame
from hpcgran.io.results import open_run

from .camera import Camera
from .colouring import FIELDS, Colouring
from .raster import draw

_PICTURES, _FILMS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg"}, (".gif", ".mp4")
_FINER = 2  # pixels are drawn this many times finer, and then averaged
_SAMPLES = 7  # frames that set a film's view and scale
_LARGEST = 4000


def _picture(frame: Frame, camera: Camera, colouring: Colouring, size: int) -> Image.Image:
    rows, centre, radius, faces, owners = camera.bodies(frame)
    fine = draw(
        (camera.shape[0], camera.shape[1]),
        centre,
        radius,
        colouring.colours(frame)[rows],
        faces,
        owners,
        camera.triangles(frame.time),
    )
    bed = Image.fromarray((fine * 255).astype(np.uint8)).reduce(_FINER)
    margin = 2 * (size // 10)
    width, height = bed.width + margin, max(bed.height, 2 * (size // 4))
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 10}):
        figure = Figure(figsize=np.array([width + 0.01, height + 0.01]) / (size / 7), dpi=size / 7)
        figure.figimage(np.asarray(bed), 0, (height - bed.height) // 2)
        left = (bed.width + 0.08 * margin) / width
        figure.text(left, 0.95, f"t = {frame.time:.6g} s", va="top")
        if colouring.kinds is None:
            bar = figure.add_axes((left, 0.25, 0.12 * margin / width, 0.5))
            figure.colorbar(colouring.scale, cax=bar, label=FIELDS[colouring.field]).outline.set_visible(False)
        else:
            names, colours = zip(*colouring.legend(), strict=True)
            patches = [Patch(color=colour) for colour in colours]
            figure.legend(
                patches,
                names,
                loc="center left",
                bbox_to_anchor=(left, 0.5),
                frameon=False,
                handlelength=1,
                borderaxespad=0,
                borderpad=0,
            )
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _write_mp4(path: Path, pictures: Iterator[Image.Image], rate: float) -> None:
    try:
        from imageio_ffmpeg import write_frames
    except ImportError:
        raise InputError('an .mp4 film needs the viz extra, from `pip install ".[viz]"`; a .gif does not') from None
    first = next(pictures)
    film = write_frames(
        f"file:{path}", first.size, fps=rate, quality=7, macro_block_size=2, output_params=["-f", "mp4"]
    )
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
    """A .png or .jpg of one frame, or a .gif or .mp4 of all at `rate` a second.

    The frame is by default the last that has grains.
    `cut` takes away the nearer "half" or "quarter", or "none". `size` is the bed's longer side, in pixels.
    """
    run, output = open_run(folder), Path(output)
    if (kind := output.suffix.lower()) not in (*_PICTURES, *_FILMS):
        raise InputError(f"{output}: give a name that ends in {', '.join([*_PICTURES, *_FILMS])}")
    if cut not in ("half", "quarter", "none") or not 100 <= size <= _LARGEST or not rate > 0:
        raise InputError(f"cut must be half, quarter or none; size from 100 to {_LARGEST}; and rate above 0")
    if kind in _FILMS and frame is not None:
        raise InputError(f"{output}: a film shows every frame; leave the frame out, or make a .png")
    number = run.frames.number(max(np.flatnonzero(run.frames.sizes).tolist(), default=0) if frame is None else frame)
    samples = np.unique(np.linspace(0, number, _SAMPLES).astype(int)).tolist() if kind in _FILMS else [number]
    colouring = Colouring(run, colour, samples)
    camera = Camera(run.scene, (run.frames[k] for k in samples), cut, azimuth, elevation, _FINER * size)
    pictures = (
        _picture(each, camera, colouring, size) for each in (run.frames if kind in _FILMS else [run.frames[number]])
    )
    with replacing(output) as partial:
        if kind == ".mp4":
            _write_mp4(partial, pictures, rate)
        elif kind == ".gif":
            next(pictures).save(partial, "gif", save_all=True, append_images=pictures, duration=1000 / rate, loop=0)
        else:
            next(pictures).save(partial, _PICTURES[kind], quality=92)
