"""Colour maps from a field of the bodies, such as tag or speed, to their colours in a picture."""

from typing import Any

import matplotlib
import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.frames import Frame
from hpcgran.io.results import Results
from hpcgran.scene.table import suggestion

FIELDS = {
    **{name: name for name in ("tag", "material", "passes", "id")},
    **{axis: f"{axis}, m" for axis in "xyz"},
    **{f"v{axis}": f"velocity along {axis}, m/s" for axis in "xyz"},
    **{"speed": "speed, m/s", "spin": "angular speed, rad/s", "radius": "radius, m", "diameter": "diameter, m"},
    **{"mass": "mass, kg", "start": "initial height, m", "force": "sum of contact force magnitudes, N"},
}
"""The fields that bodies can be coloured by, and the label of each on the colour bar."""

_ALIASES = {"velocity": "speed", "angular_velocity": "spin"}
_HUES = ("#3f7fbf", "#f0a03c", "#5aaa5a", "#d9534f", "#9673c8", "#8c6450", "#e682be", "#a0a0a0", "#c3c83c", "#46c3d2")
"""The colours of the categories, in order."""


class Colouring:
    """One colour scale for a field, fitted to the frames whose numbers are `samples` and used for a whole film.

    If `field` is None it shows the tags if they differ, or else the speed if the bed moves, or else the initial height.
    """

    def __init__(self, run: Results, field: str | None, samples: list[int]) -> None:
        middle = samples[len(samples) // 2]
        self._run, frame = run, run.frames[middle]
        if field is None:
            moving = len(frame) and np.percentile(np.abs(frame.velocity), 90) > 0.01 * np.sqrt(frame.radius.mean())
            field = "tag" if len(np.unique(frame.tag)) > 1 else "speed" if moving else "start"
        self.field = _ALIASES.get(field.lower(), field.lower())
        if self.field not in FIELDS:
            raise InputError(f"there is no field '{field}' to colour by; {suggestion(field, list(FIELDS))}")
        self._first_frame = run.frames[0] if self.field == "start" else None
        values = np.concatenate([self._values(frame if k == middle else run.frames[k]) for k in samples])
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        categories: Any = np.unique(values) if self.field in ("tag", "material") else []
        self.categories = list(categories) if 0 < len(categories) <= len(_HUES) else None
        """The distinct tags or materials, if each gets its own colour, or None if the scale is continuous."""
        has_outliers = self.field in ("speed", "spin", "force", "vx", "vy", "vz")
        low, high = np.percentile(values, (0.5, 98) if has_outliers else (0, 100))
        colour_map = matplotlib.colormaps["turbo" if self._first_frame else "viridis"].with_extremes(bad="0.7")
        norm = matplotlib.colors.Normalize(low, high if high > low else low + 1)
        self.scale = matplotlib.cm.ScalarMappable(norm, colour_map)

    def _values(self, frame: Frame) -> Any:
        """Return the field's value for each body. The initial height is NaN for a body that came later."""
        field = self.field
        if self._first_frame is not None:
            heights = np.append(self._first_frame.position[:, 2], np.nan)
            rows = np.searchsorted(self._first_frame.id, frame.id)
            return np.where(np.append(self._first_frame.id, -1)[rows] == frame.id, heights[rows], np.nan)
        if field == "force":
            if frame.contacts is None:
                raise InputError("colouring by force needs contact forces; run with output.contacts = true")
            ids = np.r_[frame.contacts.first, frame.contacts.second]
            magnitudes = np.tile(np.linalg.norm(frame.contacts.force, axis=1), 2)
            present = np.isin(ids, frame.id)
            return np.bincount(np.searchsorted(frame.id, ids[present]), magnitudes[present], len(frame))
        if field[-1] in "xyz":
            return (frame.velocity if field[0] == "v" else frame.position)[:, "xyz".index(field[-1])]
        if field in ("speed", "spin"):
            return np.linalg.norm(frame.velocity if field == "speed" else frame.angular_velocity, axis=1)
        return 2 * frame.radius if field == "diameter" else getattr(frame, field)

    def colours(self, frame: Frame) -> Any:
        """Return each body's RGB colour, (n, 3) from 0 to 1. A body with no value on the scale is grey."""
        values = self._values(frame)
        if self.categories is None:
            return self.scale.to_rgba(values)[:, :3]
        indices = np.where(np.isin(values, self.categories), np.searchsorted(self.categories, values), -1)
        return matplotlib.colors.to_rgba_array([*_HUES, "0.7"])[indices, :3]

    def legend(self) -> list[tuple[str, str]]:
        """Return each category's label and colour. Tags that only repeat the materials get the materials' names."""
        scene = self._run.scene
        tables = *scene.grains, *scene.inlets
        tags_are_materials = all(table.tag is None and not getattr(table, "file", None) for table in tables)
        names = dict(enumerate(scene.materials)) if self.field == "material" or tags_are_materials else {}
        return [(names.get(key, f"tag {key}"), hue) for key, hue in zip(self.categories or (), _HUES, strict=False)]
