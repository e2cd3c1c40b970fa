"""Brings what an earlier format version stored up to the present one."""

from typing import Any

import numpy as np

_TABLES_BEFORE_4 = {"sphere_contacts": "loads", "manifold_points": "traces", "multibody": "machine"}
_COUNTS_BEFORE_4 = {"sphere_contacts": "load_count", "manifold_points": "trace_count"}


def _rename(table: dict[str, Any], **old_names: str) -> dict[str, Any]:
    """Move each value that a table has under an old name to its new name, and return the table."""
    table.update({new: table.pop(old) for new, old in old_names.items() if old in table})
    return table


def stored_table_name(name: str, version: int) -> str:
    """Return the name of the HDF5 group in which a format version stores a table of a checkpoint."""
    return _TABLES_BEFORE_4.get(name, name) if version < 4 else name


def upgrade_bodies(arrays: dict[str, Any], version: int) -> None:
    """Upgrade, in place, the arrays over bodies of a frame or a checkpoint."""
    if version < 2:
        arrays.update(tag=arrays["material"].copy(), passes=np.zeros_like(arrays["material"]))
    if version < 3:
        arrays.update(shape=np.zeros_like(arrays["material"]))
    if version < 4:
        _rename(arrays, **_COUNTS_BEFORE_4)


def upgrade_multibody(arrays: dict[str, Any], version: int) -> None:
    """Upgrade, in place, a checkpoint's arrays of named bodies and joints."""
    if version < 4 and arrays:
        others = _rename(arrays, force="trace").pop("others")
        arrays.update(started=others[:1], joint_errors=others[1:])


def upgrade_values(values: dict[str, Any], version: int) -> None:
    """Upgrade, in place, the values that a checkpoint stores as JSON."""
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
    if version < 4:
        stepper = _rename(values, stepper="memory", sphere_pipeline="plain")["stepper"]
        _rename(stepper, circulation="ledger", controller="effort", newly_placed="disturbed", rest_report="rest")
        _rename(stepper, skipped_steps="skipped", has_applied_forces="applied")
        stepper.update(balance={}, halvings=stepper["controller"]["halvings"])
        oscillation = _rename(stepper["controller"], oscillation="sway")["oscillation"]
        circulation = _rename(stepper["circulation"], last_exchange="exchanged", settled_count="settled")
        circulation["rest"] = {"still_steps": circulation.pop("still", 0)}
        for meter in circulation["outlets"] + circulation["inlets"]:
            _rename(meter, pending="owed", scheduled_until="paid_until")
        if "pouring" in values:
            _rename(values["pouring"], max_steps="most_steps").update(speed=oscillation["speed"])
    if version < 5:
        controller = values["stepper"]["controller"]
        controller["floor"] = {"load": controller.pop("oscillation")["load"]}
