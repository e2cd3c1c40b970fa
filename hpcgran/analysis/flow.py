"""Measures over a whole run. Frames are read one at a time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.frames import Frame
from hpcgran.io.results import Results

from .container import Container, Table, mean_diameter, middles, ratio
from .neighbours import near_pairs

_MOST_RINGS, _MOST_LEVELS = 40, 120
_WINDOWS, _FEWEST_COUNTED = 100, 50  # for the discharge rate; and grains in a window
_NEIGHBOURS = 0.1  # the gap in diameters within which grains count as neighbours
_MOST_TAGS = 8
_DENSE = 0.35  # of a level of the vessel; above the bed, and where its surface dips, less is filled


def _motions(run: Results, container: Container) -> Iterator[tuple[Any, ...]]:
    """r, z, their rates, each grain's volume, and the time that all this stands for.

    A metered bed is still in most frames, so there the rates are those of the moves from one frame to the next.
    """
    before = None
    for frame in run.frames:
        r, z = container.cylindrical(frame.position, frame.time)
        volume = 4 / 3 * math.pi * frame.radius**3
        if before is not None and (span := frame.time - before[0].time) > 0:
            earlier, r0, z0 = before
            if run.scene.gates:
                _, i, j = np.intersect1d(earlier.id, frame.id, assume_unique=True, return_indices=True)
                i, j = (each[earlier.passes[i] == frame.passes[j]] for each in (i, j))
                rates = (r[j] - r0[i]) / span, (z[j] - z0[i]) / span
                yield (r[j] + r0[i]) / 2, (z[j] + z0[i]) / 2, *rates, volume[j], span
            else:
                instant = run.scene.run.dt or span
                r1, z1 = container.cylindrical(frame.position + frame.velocity * instant, frame.time + instant)
                yield r, z, (r1 - r) / instant, (z1 - z) / instant, volume, span
        before = frame, r, z


def velocity_profiles(run: Results, vessel: str | None = None) -> Table:
    """On a grid of `r` and `z`, row by row from the bottom: the mean `radial` and `vertical` velocity, and the
    `solid` volume that is in each cell, on average over the frames in which that row was densely filled."""
    container = Container(run.scene, vessel)
    wall, largest = container.revolved(), run.frames[int(np.argmax(run.frames.sizes))]
    heights, cell = [z for _, z in wall.profile], 1.5 * mean_diameter(largest)
    counts = min(math.ceil(np.ptp(heights) / cell), _MOST_LEVELS) or 1, min(math.ceil(wall.widest / cell), _MOST_RINGS)
    levels, rings = np.linspace(min(heights), max(heights), counts[0] + 1), np.linspace(0, wall.widest, counts[1] + 1)
    sums, durations = np.zeros((3, *counts)), np.zeros((counts[0], 1))
    room = container.areas(largest, middles(levels))[:, None] * np.diff(levels)[:, None]
    for r, z, radial, vertical, volume, span in _motions(run, container):
        inside = (r < wall.widest) & (z >= levels[0]) & (z < levels[-1])
        cells = (
            (np.searchsorted(levels, z[inside], "right") - 1) * counts[1]
            + np.searchsorted(rings, r[inside], "right")
            - 1
        )
        found = [
            np.bincount(cells, (volume * each)[inside], sums[0].size).reshape(counts) for each in (1, radial, vertical)
        ]
        weight = span * (found[0].sum(axis=1, keepdims=True) > _DENSE * room)
        sums, durations = sums + weight * found, durations + weight
    if not durations.any():
        raise InputError("it needs a dense bed in at least two frames")
    solid, radial, vertical = sums.reshape(3, -1)
    r, z = (each.ravel() for each in np.meshgrid(middles(rings), middles(levels)))
    means = {"radial": ratio(radial, solid), "vertical": ratio(vertical, solid)}
    return {"r": r, "z": z} | means | {"solid": np.nan_to_num(ratio(sums[0], durations)).ravel()}


def streamlines(profiles: Table, channels: int = 5) -> Table:
    """From `velocity_profiles`: against `z`, the radii `r1`, `r2`, ... between channels that carry equal flows."""
    heights = np.unique(profiles["z"])
    solid, vertical = (np.nan_to_num(profiles[name]).reshape(len(heights), -1) for name in ("solid", "vertical"))
    edges = np.arange(solid.shape[1] + 1) * 2 * profiles["r"][0]
    flux = solid * vertical * np.sign(np.sum(solid * vertical))
    flowing = np.flatnonzero(flux.sum(axis=1) > 0.8 * np.abs(flux).sum(axis=1))
    if not len(flowing):
        raise InputError("it needs a dense bed that flows one way")
    within = np.cumsum(np.pad(np.maximum(flux[flowing], 0), ((0, 0), (1, 0))), axis=1)
    radii = np.sqrt([np.interp(np.arange(1, channels) / channels * row[-1], row, edges**2) for row in within])
    return {"z": heights[flowing]} | {f"r{k}": column for k, column in enumerate(radii.T, 1)}


def residence_times(run: Results) -> Table:
    """One row for each discharge: `id`, `tag`, `passes`, when it `left`, and the `seconds` since it came in.

    `whole` is 0 for a grain that was in the bed from the start, whose time is that of part of a pass.
    """
    rows = run.passages
    order = np.argsort(rows["id"], kind="stable")
    ids, times, leaves = rows["id"][order], rows["time"][order], rows["outlet"][order] >= 0
    if not leaves.any():
        raise InputError("no grain has left by an outlet")
    whole = np.diff(ids, prepend=-1) == 0
    columns = {"id": ids, "tag": rows["tag"][order], "passes": rows["passes"][order], "left": times}
    columns |= {"seconds": times - np.where(whole, np.roll(times, 1), 0), "whole": whole.astype(int)}
    by_time = np.flatnonzero(leaves)[np.argsort(times[leaves], kind="stable")]
    return {name: column[by_time] for name, column in columns.items()}


def discharge_rate(run: Results) -> Table:
    """Against `time`: `outlet.NAME.rate`, in grains a second."""
    log, names = run.log, run.scene.outlet_names
    counts = [np.r_[0, log[f"outlet.{name}.count"]] for name in names]
    if not (total := sum(int(each[-1]) for each in counts)):
        raise InputError("no grain has left by an outlet")
    times = np.r_[0, log["time"]]
    marks = np.linspace(0, times[-1], np.clip(total // _FEWEST_COUNTED, 1, _WINDOWS) + 1)
    rows = np.unique(np.searchsorted(times, marks * (1 - 1e-12)))
    rates = (np.diff(each[rows]) / np.diff(times[rows]) for each in counts)
    return {"time": middles(times[rows])} | {
        f"outlet.{name}.rate": rate for name, rate in zip(names, rates, strict=True)
    }


def _mixed(frame: Frame, run: Results) -> float:
    first, second = (frame.tag[rows] for rows in near_pairs(frame, run.scene, _NEIGHBOURS))
    shares = np.unique(np.r_[first, second], return_counts=True)[1] / max(2 * len(first), 1)
    return float(np.mean(first != second) / (1 - shares @ shares)) if len(shares) > 1 else math.nan


def mixing(run: Results, vessel: str | None = None) -> Table:
    """Against `time`: `mixed`, the share of neighbours whose tags differ, over that in a random mixture.

    For the commonest tags, `tag.N.z` is the mean height and `tag.N.r` the root mean square distance from the axis.
    """
    container = Container(run.scene, vessel)
    tags, counts = np.unique(run.frames[int(np.argmax(run.frames.sizes))].tag, return_counts=True)
    if len(tags) < 2:
        raise InputError("it needs grains with different tags")
    tags, rows = np.sort(tags[np.argsort(-counts)[:_MOST_TAGS]]), []
    for frame in run.frames:
        rows.append({"time": frame.time, "mixed": _mixed(frame, run)})
        r = container.cylindrical(frame.position, frame.time)[0] if container.wall else None
        for tag in tags:
            own = frame.tag == tag
            rows[-1][f"tag.{tag}.z"] = ratio(frame.position[own, 2].sum(), own.sum())
            rows[-1] |= {} if r is None else {f"tag.{tag}.r": np.sqrt(ratio(np.sum(r[own] ** 2), own.sum()))}
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
