"""Measures of flow over a whole run. Frames are read one at a time, so memory does not grow with their number."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.frames import Frame
from hpcgran.io.results import Results

from .container import Container, Table, mean_diameter, midpoints, ratio
from .neighbours import near_pairs

_MAX_RINGS, _MAX_LEVELS = 40, 120  # The velocity grid has at most this many cells in r and in z.
_MAX_WINDOWS, _GRAINS_PER_WINDOW = 100, 50  # Discharge is counted in fewer windows if each would hold fewer grains.
_NEIGHBOUR_GAP = 0.1  # Grains whose gap is less than this many diameters are neighbours in the mixing index.
_MAX_TAGS = 8  # Only the commonest tags get columns of their own in the mixing table.
_DENSE = 0.35  # A level with a lower packing fraction is above the bed, or in a dip of its surface.


def _velocity_samples(run: Results, container: Container) -> Iterator[tuple[Any, ...]]:
    """Yield, for each frame after the first, the grains' r, z, dr/dt, dz/dt and volume, and the time since the last.

    A bed above a metered outlet is at rest in most frames, so its velocities come from the displacements between
    consecutive frames. Grains that have been recirculated between the two are left out.
    """
    before = None
    for frame in run.frames:
        r, z = container.cylindrical(frame.position, frame.time)
        volume = 4 / 3 * math.pi * frame.radius**3
        if before is not None and (interval := frame.time - before[0].time) > 0:
            earlier, r0, z0 = before
            if run.scene.gates:
                _, i, j = np.intersect1d(earlier.id, frame.id, assume_unique=True, return_indices=True)
                i, j = (each[earlier.passes[i] == frame.passes[j]] for each in (i, j))
                rates = (r[j] - r0[i]) / interval, (z[j] - z0[i]) / interval
                yield (r[j] + r0[i]) / 2, (z[j] + z0[i]) / 2, *rates, volume[j], interval
            else:
                dt = run.scene.run.dt or interval
                r1, z1 = container.cylindrical(frame.position + frame.velocity * dt, frame.time + dt)
                yield r, z, (r1 - r) / dt, (z1 - z) / dt, volume, interval
        before = frame, r, z


def velocity_profiles(run: Results, vessel: str | None = None) -> Table:
    """Return the time-averaged velocity of the grains on a grid of rings and levels in a revolved vessel.

    The rows run outwards within each level, from the bottom level up. `r` and `z` are the cell's centre, in m. `radial`
    and `vertical` are volume-weighted mean velocities in m/s, and NaN for an empty cell. `solid` is the mean volume of
    the grains in the cell, in m³. Each level is averaged only over the frames in which it was densely filled.
    """
    container = Container(run.scene, vessel)
    wall, fullest = container.revolved(), run.frames[int(np.argmax(run.frames.sizes))]
    heights, cell = [z for _, z in wall.profile], 1.5 * mean_diameter(fullest)
    counts = (
        min(math.ceil(np.ptp(heights) / cell), _MAX_LEVELS) or 1,
        min(math.ceil(wall.max_radius / cell), _MAX_RINGS),
    )
    levels, rings = (
        np.linspace(min(heights), max(heights), counts[0] + 1),
        np.linspace(0, wall.max_radius, counts[1] + 1),
    )
    sums, durations = np.zeros((3, *counts)), np.zeros((counts[0], 1))
    level_volume = container.areas(fullest, midpoints(levels))[:, None] * np.diff(levels)[:, None]
    for r, z, radial, vertical, volume, interval in _velocity_samples(run, container):
        inside = (r < wall.max_radius) & (z >= levels[0]) & (z < levels[-1])
        level, ring = np.searchsorted(levels, z[inside], "right") - 1, np.searchsorted(rings, r[inside], "right") - 1
        cells = level * counts[1] + ring
        weighted = ((volume * each)[inside] for each in (1, radial, vertical))
        moments = [np.bincount(cells, each, sums[0].size).reshape(counts) for each in weighted]
        weight = interval * (moments[0].sum(axis=1, keepdims=True) > _DENSE * level_volume)
        sums, durations = sums + weight * moments, durations + weight
    if not durations.any():
        raise InputError("it needs a dense bed in at least two frames")
    solid, radial, vertical = sums.reshape(3, -1)
    r, z = (each.ravel() for each in np.meshgrid(midpoints(rings), midpoints(levels)))
    means = {"radial": ratio(radial, solid), "vertical": ratio(vertical, solid)}
    return {"r": r, "z": z} | means | {"solid": np.nan_to_num(ratio(sums[0], durations)).ravel()}


def streamlines(profiles: Table, channels: int = 5) -> Table:
    """Return the boundaries between `channels` annular channels that carry equal flows.

    `profiles` is the result of `velocity_profiles`. For each height `z` at which the bed flows one way, the columns
    `r1`, `r2`, ... give the boundaries' radii, in m.
    """
    heights = np.unique(profiles["z"])
    solid, vertical = (np.nan_to_num(profiles[name]).reshape(len(heights), -1) for name in ("solid", "vertical"))
    edges = np.arange(solid.shape[1] + 1) * 2 * profiles["r"][0]
    flux = solid * vertical * np.sign(np.sum(solid * vertical))
    flowing = np.flatnonzero(flux.sum(axis=1) > 0.8 * np.abs(flux).sum(axis=1))
    if not len(flowing):
        raise InputError("it needs a dense bed that flows one way")
    cumulative = np.cumsum(np.pad(np.maximum(flux[flowing], 0), ((0, 0), (1, 0))), axis=1)
    # The flow within a ring grows with its area, so the interpolation is in r squared.
    radii = np.sqrt([np.interp(np.arange(1, channels) / channels * row[-1], row, edges**2) for row in cumulative])
    return {"z": heights[flowing]} | {f"r{k}": column for k, column in enumerate(radii.T, 1)}


def residence_times(run: Results) -> Table:
    """Return how long each discharged grain spent in the bed, with one row for each discharge in order of time.

    The columns are the grain's `id`, `tag` and `passes`, the time at which it `left`, the `seconds` since it entered,
    and `whole`. That is 0 for a grain that was in the bed from the start, whose time covers only part of a pass.
    """
    rows = run.passages
    order = np.argsort(rows["id"], kind="stable")
    ids, times, is_discharge = rows["id"][order], rows["time"][order], rows["outlet"][order] >= 0
    if not is_discharge.any():
        raise InputError("no grain has left by an outlet")
    whole = np.diff(ids, prepend=-1) == 0
    columns = {"id": ids, "tag": rows["tag"][order], "passes": rows["passes"][order], "left": times}
    columns |= {"seconds": times - np.where(whole, np.roll(times, 1), 0), "whole": whole.astype(int)}
    by_time = np.flatnonzero(is_discharge)[np.argsort(times[is_discharge], kind="stable")]
    return {name: column[by_time] for name, column in columns.items()}


def discharge_rate(run: Results) -> Table:
    """Return each outlet's discharge rate over time, from the log.

    `time` is the middle of a counting window in s, and `outlet.NAME.rate` is in grains a second.
    """
    log, names = run.log, run.scene.outlet_names
    counts = [np.r_[0, log[f"outlet.{name}.count"]] for name in names]
    if not (total := sum(int(each[-1]) for each in counts)):
        raise InputError("no grain has left by an outlet")
    times = np.r_[0, log["time"]]
    window_edges = np.linspace(0, times[-1], np.clip(total // _GRAINS_PER_WINDOW, 1, _MAX_WINDOWS) + 1)
    rows = np.unique(np.searchsorted(times, window_edges * (1 - 1e-12)))
    rates = (np.diff(each[rows]) / np.diff(times[rows]) for each in counts)
    columns = {f"outlet.{name}.rate": rate for name, rate in zip(names, rates, strict=True)}
    return {"time": midpoints(times[rows])} | columns


def _mixing_index(frame: Frame, run: Results) -> float:
    """Return the fraction of neighbour pairs whose tags differ, over that expected in a random mixture."""
    first, second = (frame.tag[rows] for rows in near_pairs(frame, run.scene, _NEIGHBOUR_GAP))
    shares = np.unique(np.r_[first, second], return_counts=True)[1] / max(2 * len(first), 1)
    return float(np.mean(first != second) / (1 - shares @ shares)) if len(shares) > 1 else math.nan


def mixing(run: Results, vessel: str | None = None) -> Table:
    """Return how well the grains' tags are mixed, with one row for each frame.

    At each `time`, `mixed` is the fraction of neighbour pairs whose tags differ, divided by that in a random mixture: 0
    is fully segregated and 1 is random. For each of the eight commonest tags, `tag.N.z` is the mean height and, in a
    revolved vessel, `tag.N.r` is the root mean square distance from the axis, both in m.
    """
    container = Container(run.scene, vessel)
    tags, counts = np.unique(run.frames[int(np.argmax(run.frames.sizes))].tag, return_counts=True)
    if len(tags) < 2:
        raise InputError("it needs grains with different tags")
    tags, rows = np.sort(tags[np.argsort(-counts)[:_MAX_TAGS]]), []
    for frame in run.frames:
        rows.append({"time": frame.time, "mixed": _mixing_index(frame, run)})
        r = container.cylindrical(frame.position, frame.time)[0] if container.wall else None
        for tag in tags:
            tagged = frame.tag == tag
            rows[-1][f"tag.{tag}.z"] = ratio(frame.position[tagged, 2].sum(), tagged.sum())
            rows[-1] |= {} if r is None else {f"tag.{tag}.r": np.sqrt(ratio(np.sum(r[tagged] ** 2), tagged.sum()))}
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
