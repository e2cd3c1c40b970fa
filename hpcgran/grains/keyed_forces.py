"""Contact forces on the host that name their grains by id, so that they can pass from one set of bodies to another.

They are kept in a `WarmStartCache` whose `body` columns hold ids, and any rank may hold any row.
"""

from typing import Any

import numpy as np
from hpcgran_decomposition import Migration, World

from hpcgran.model.model import Model
from hpcgran.state import Bodies, CachedForces, WarmStartCache


def look_up(world: World, ids: Any, rows: Any, wanted: Any) -> tuple[Any, Any]:
    """Return whether any rank has each `wanted` id among its `ids`, and that rank's row for it. Collective."""
    homes, asked = Migration(world, ids % world.size), Migration(world, wanted % world.size)
    homes.reorder(np.argsort(homes.move(ids)))
    ids, rows = np.r_[homes.move(ids), -1], np.vstack([homes.move(rows), np.zeros_like(rows, shape=rows.shape[1])])
    places = np.searchsorted(ids[:-1], questions := asked.move(wanted))
    answers = Migration(world, asked.move(np.full(len(wanted), world.rank)))
    answers.reorder(np.argsort(answers.move(asked.move(np.arange(len(wanted))))))
    return answers.move((ids[places] == questions).astype(np.int32)) > 0, answers.move(rows[places])


def keyed_by_id(model: Model, bodies: Bodies, cache: WarmStartCache) -> WarmStartCache:
    """Return the forces of a warm-start cache on the host, with the ids of `bodies` in place of their indices."""
    tables = (each._replace(body=bodies.id.take(each.body)) for each in cache)
    return WarmStartCache(*(CachedForces(*map(model.device.to_host, table)) for table in tables))


def joined(*caches: WarmStartCache) -> WarmStartCache:
    """Return the rows of several caches that are keyed by id as one."""
    kinds = zip(*caches, strict=True)
    return WarmStartCache(*(CachedForces(*map(np.concatenate, zip(*tables, strict=True))) for tables in kinds))


def attached(model: Model, bodies: Bodies, keyed: WarmStartCache) -> WarmStartCache:
    """Return the warm-start cache of `bodies`, from forces that are keyed by id. Collective."""
    world, device, tables = model.world.on_host(), model.device, []
    present = np.flatnonzero(device.to_host(bodies.outlet) == 0)
    ids, owners = device.to_host(bodies.id)[present], np.column_stack([np.full_like(present, world.rank), present])
    for (body, partner, force), real in zip(keyed, (model.real, np.float64), strict=True):
        found, owner = look_up(world, ids, owners, body)
        migration = Migration(world, np.where(found, owner[:, 0], -1))
        columns = owner[:, 1].astype(np.int32), partner, force.astype(real)
        tables.append(CachedForces(*(device.xp.asarray(migration.move(column)) for column in columns)))
    return WarmStartCache(*tables)
