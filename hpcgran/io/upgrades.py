"""Brings what an earlier format version stored up to the present one."""

from typing import Any

import numpy as np


def upgrade_bodies(arrays: dict[str, Any], version: int) -> None:
    """Of a frame or a checkpoint."""
    if version < 2:
        arrays.update(tag=arrays["material"].copy(), passes=np.zeros_like(arrays["material"]))
    if version < 3:
        arrays.update(shape=np.zeros_like(arrays["material"]))


def upgrade_values(values: dict[str, Any], version: int) -> None:
    """Of a checkpoint."""
    if version < 2:
        counts = values["memory"].pop("outlet_counts")
        ledger = {"outlets": [{"count": count} for count in counts], "inlets": [], "settled": sum(counts)}
        values["memory"].update(ledger=ledger, rest=None)
        values.update(allowance=[], log_bytes=[*values["log_bytes"], 0])
    if version < 3:
        values.update(plain=True, steered={})
        values["memory"].update(applied=False)
        for inlet in values["memory"]["ledger"]["inlets"]:
            inlet["returning"] = [[*grain, 0] for grain in inlet["returning"]]
