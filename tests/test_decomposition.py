"""Several ranks must compute what one does."""

import itertools

import numpy as np
import pytest
from hpcgran_decomposition import Grid, Halo, Migration, Relay, World, balanced_cuts, choose_shape
from mpi4py import MPI
from scenes import D, R, final, follow, gas, nested_stack, scene, spheres

from hpcgran import InputError, Simulation
from hpcgran.backend import Cpu
from hpcgran.collision.broadphase import find_pairs

pytestmark = pytest.mark.mpi

RANKS = MPI.COMM_WORLD.size
SHAPES = {
    1: [(1, 1, 1)],
    2: [(2, 1, 1), (1, 1, 2)],
    3: [(1, 3, 1)],
    4: [(2, 1, 2), (4, 1, 1)],
    8: [(2, 2, 2), (1, 4, 2)],
}
shapes = pytest.mark.parametrize("shape", SHAPES.get(RANKS, [(1, 1, RANKS)]))


def brute_force(position, reach, period):
    offset = position[:, None] - position
    offset -= np.round(offset / period) * period
    return sorted(zip(*np.nonzero(np.triu(np.linalg.norm(offset, axis=2) < reach, 1)), strict=True))


@shapes
@pytest.mark.parametrize("periodic", [False, True])
def test_centres_on_borders_have_one_owner_and_all_pairs(shape, periodic):
    world, points = World(), np.indices((12, 12, 12)).reshape(3, -1).T.astype(float)
    grid = Grid([np.arange(1, n) * 12.0 / n for n in shape], [(0, 12) if periodic else None] * 3)
    mine = points[world.rank :: world.size], np.arange(len(points))[world.rank :: world.size]
    position, ids = map(Migration(world, grid.owner(mine[0])).move, mine)
    assert sorted(np.concatenate(world.allgather(ids))) == list(range(len(points)))

    halo = Halo(world, grid, position, np.full(len(ids), 0.72))  # reaches edge diagonals, across two cuts
    ids, period = halo.extend(ids), tuple(12.0 if periodic and n == 1 else 0.0 for n in shape)
    found = find_pairs(Cpu(), halo.extend_positions(position), np.full(len(ids), 0.72), halo.above, period)
    pairs = np.sort(np.concatenate(world.allgather(np.stack([ids[found.first], ids[found.second]], axis=1))))
    assert sorted(map(tuple, pairs)) == brute_force(points, 1.44, 12 if periodic else 1e9)

    # Counting a body's pairs by adding one at a time comes out right only if the live copy is passed on.
    counts = np.zeros((len(ids), 1))
    relay, phase = Relay(halo, ids, counts[0]), halo.above[found.first] | halo.above[found.second]
    for bits, transfer in itertools.zip_longest(relay.phases, relay.forward):
        np.add.at(counts[:, 0], np.r_[found.first[phase == bits], found.second[phase == bits]], 1)
        if transfer:
            transfer.start(counts)
            transfer.finish(counts)
    np.testing.assert_array_equal(counts[: halo.owned, 0], np.bincount(pairs.ravel())[ids[: halo.owned]])


def test_attached_rows_follow_their_items_to_any_rank():
    world, random = World(), np.random.default_rng(MPI.COMM_WORLD.rank)
    ids, destination = 100 * world.rank + np.arange(50), random.integers(-1, world.size, 50).astype(np.int32)
    item = random.integers(0, 50, 200).astype(np.int32)
    migration = Migration(world, destination)
    new_item, labels = migration.move_attached(item, ids[item])
    np.testing.assert_array_equal(migration.move(ids)[new_item], labels)
    assert world.total(len(labels)) == world.total((destination[item] >= 0).sum())


def test_a_whole_number_on_one_rank_adds_to_fractions_on_others():
    world = World()
    own, total = (0.5 if world.rank else 1), 0.5 * (world.size + 1)
    assert (world.total(own), world.sum([own])[0], world.max(own)) == (total, total, 1)
    assert [list(each) for each in world.sum_and_max([own], [own])] == [[total], [1]]


def test_cuts_share_a_lopsided_bed_evenly_despite_a_stray():
    world = World()
    position = np.random.default_rng(world.rank).exponential(10, (2000, 3))
    position[0] = 1e6
    grid = balanced_cuts(world, position, np.ones(2000, int), (1, 1, world.size), [None] * 3, thickness=0.1)
    np.testing.assert_allclose(world.sum(np.bincount(grid.owner(position), minlength=world.size)), 2000, rtol=0.02)


def test_the_grid_follows_the_shape_of_the_bed():
    assert choose_shape(8, (1, 1, 50), [None] * 3, 0.1) == (1, 1, 8)
    assert choose_shape(16, (50, 50, 1), [None] * 3, 0.1) == (4, 4, 1)
    assert choose_shape(64, (9, 9, 9), [None] * 3, 0.1) == (4, 4, 4)
    assert choose_shape(7, (0.2, 0.2, 0.2), [(0, 0.2)] * 3, 0.1) is None


@shapes
@pytest.mark.parametrize("method", ["auto", "pgs", "pgj", "apgd", "spg"])
def test_one_sweep_conserves_momentum(shape, method):
    settings = {"method": method, "sweeps": 2 if method == "pgs" else 1, "symmetric": method == "pgs"}
    simulation = Simulation(gas((7, 7, 7), solver=settings | {"precision": "double"}, domain={"ranks": shape}))

    before = simulation.frame()
    simulation.run(steps=10)
    assert np.abs(simulation.frame().velocity - before.velocity).max() > 0.1
    np.testing.assert_allclose(before.mass @ simulation.frame().velocity, before.mass @ before.velocity, atol=1e-12)


@shapes
@pytest.mark.parametrize("method", ["auto", "pgs", "apgd"])
@pytest.mark.parametrize("periodic", [False, True])
def test_contacts_and_converged_velocities_match_one_rank(shape, method, periodic):
    settings = {"friction_law": "convex", "residual": 1e-10, "precision": "double", "method": method}
    size = 11 if max(shape) > 2 else 7
    domain = {"periodic": dict.fromkeys("xyz", (0, size * 1.02 * D))} if periodic else {}
    results, loaded = [], []
    for comm, ranks in ((MPI.COMM_SELF, (1, 1, 1)), (MPI.COMM_WORLD, shape)):
        source = gas(
            (size,) * 3,
            speed=0.2,
            dt=0.002,
            solver=settings | {"symmetric": method == "pgs"},
            domain=domain | {"ranks": ranks},
        )
        simulation = Simulation(source, comm=comm)
        results.append(follow(simulation, steps=2, frames=True))
        first, second, _, _, force = simulation.contacts()
        loaded.append(
            {(i, j) for i, j, size in zip(first, second, np.abs(force).max(axis=1), strict=True) if size > 1e-3}
        )
    assert results[0]["contacts"][0] > 300
    # A thin subdomain lists fewer of the pairs that are still far apart, so only the loaded ones must be the same.
    assert loaded[0] == loaded[1] and len(loaded[0]) > 50
    for name in ("velocity", "position", "energy.kinetic"):
        np.testing.assert_allclose(results[0][name], results[1][name], atol=1e-6)


@shapes
def test_a_resting_stack_stays_still_as_it_drifts_across_ranks(shape):
    """If impulses were lost when lists are renewed and bodies migrate, the load would dip."""
    simulation = Simulation(nested_stack(10, 8, (0.8, 0.5, 0)).changed(f"domain.ranks={list(shape)}"))
    simulation.run(steps=25)
    log = follow(simulation, steps=100, frames=True)
    assert np.abs(log["velocity"] - (0.8, 0.5, 0)).max() < 1e-3
    assert log["residual"].max() < 1e-4


def test_every_id_keeps_one_owner_in_a_fast_periodic_gas():
    source = gas((8, 8, 8), speed=2, duration=0.05, domain={"periodic": dict.fromkeys("xyz", (0, 0.8))})
    before, after = Simulation(source).frame(), final(source)
    assert after.id.tolist() == list(range(512))
    np.testing.assert_allclose(after.mass @ after.velocity, before.mass @ before.velocity, atol=1e-3)
    assert brute_force(after.position, 0.88 * D, 0.8) == []


def test_a_subdomain_thinner_than_its_halo_is_refused():
    side = 2.1 * D if RANKS > 1 else 1.5 * D
    with pytest.raises(InputError, match=r"domain\.periodic.*thinner than its halo"):
        Simulation(scene(spheres([(R, R, R)]), walls=(), domain={"periodic": dict.fromkeys("xyz", (0, side))}))
    with pytest.raises(InputError, match=r"domain\.ranks.*needs 27 ranks"):
        Simulation(scene(spheres([(R, R, R)]), domain={"ranks": (3, 3, 3)}))
