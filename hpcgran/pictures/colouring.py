"""From a field of the grains to their colours."""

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
    **{
        "speed": "speed, m/s",
        "spin": "spin, rad/s",
        "radius": "radius, m",
        "diameter": "diameter, m",
        "mass": "mass, kg",
    },
    **{"start": "height at the start, m", "force": "sum of contact forces, N"},
}
"""And the label of each."""

_ALIASES = {"velocity": "speed", "angular_velocity": "spin"}
_KINDS = ("#3f7fbf", "#f0a03c", "#5aaa5a", "#d9534f", "#9673c8", "#8c6450", "#e682be", "#a0a0a0", "#c3c83c", "#46c3d2")


class Colouring:
    """One scale for the frames that `samples` stand for. By default it shows tags, or else speed, or else height."""

    def __init__(self, run: Results, field: str | None, samples: list[int]) -> None:
        self._run, frame = run, run.frames[samples[len(samples) // 2]]
        if field is None:
            moving = len(frame) and np.percentile(np.abs(frame.velocity), 90) > 0.01 * np.sqrt(frame.radius.mean())
            field = "tag" if len(np.unique(frame.tag)) > 1 else "speed" if moving else "start"
        self.field = _ALIASES.get(field.lower(), field.lower())
        if self.field not in FIELDS:
            raise InputError(f"there is no field '{field}' to colour by; {suggestion(field, list(FIELDS))}")
        self._first = run.frames[0] if self.field == "start" else None
        values = np.concatenate(
            [self._values(frame if k == samples[len(samples) // 2] else run.frames[k]) for k in samples]
        )
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        kinds: Any = np.unique(values) if self.field in ("tag", "material") else []
        self.kinds = list(kinds) if 0 < len(kinds) <= len(_KINDS) else None
        """The values, if they are few and have no order."""
        ends = np.percentile(
            values, (0.5, 98) if self.field in ("speed", "spin", "force", "vx", "vy", "vz") else (0, 100)
        )
        scale = matplotlib.colors.Normalize(ends[0], ends[1] if ends[1] > ends[0] else ends[0] + 1)
        self.scale = matplotlib.cm.ScalarMappable(
            scale, matplotlib.colormaps["turbo" if self._first else "viridis"].with_extremes(bad="0.7")
        )

    def _values(self, frame: Frame) -> Any:
        field = self.field
        if self._first is not None:
            heights = np.append(self._first.position[:, 2], np.nan)
            place = np.searchsorted(self._first.id, frame.id)
            return np.where(np.append(self._first.id, -1)[place] == frame.id, heights[place], np.nan)
        if field == "force":
            if frame.contacts is None:
                raise InputError("colouring by force needs contact forces; run with output.contacts = true")
            ids, sizes = (
                np.r_[frame.contacts.first, frame.contacts.second],
                np.tile(np.linalg.norm(frame.contacts.force, axis=1), 2),
            )
            present = np.isin(ids, frame.id)
            return np.bincount(np.searchsorted(frame.id, ids[present]), sizes[present], len(frame))
        if field[-1] in "xyz":
            return (frame.velocity if field[0] == "v" else frame.position)[:, "xyz".index(field[-1])]
        if field in ("speed", "spin"):
            return np.linalg.norm(frame.velocity if field == "speed" else frame.angular_velocity, axis=1)
        return 2 * frame.radius if field == "diameter" else getattr(frame, field)

    def colours(self, frame: Frame) -> Any:
        values = self._values(frame)
        if self.kinds is None:
            return self.scale.to_rgba(values)[:, :3]
        places = np.where(np.isin(values, self.kinds), np.searchsorted(self.kinds, values), -1)
        return matplotlib.colors.to_rgba_array([*_KINDS, "0.7"])[places, :3]

    def legend(self) -> list[tuple[str, str]]:
        """The name and colour of each kind."""
        scene = self._run.scene
        named = self.field == "material" or all(
            table.tag is None and not getattr(table, "file", None) for table in (*scene.grains, *scene.inlets)
        )
        names = dict(enumerate(scene.materials)) if named else {}
        return [
            (names.get(kind, f"tag {kind}"), colour) for kind, colour in zip(self.kinds or (), _KINDS, strict=False)
        ]
