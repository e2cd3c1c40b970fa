"""The pair search against brute force."""

import itertools
import tracemalloc

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgran.backend import Cpu
from hpcgran.collision.broadphase import find_pairs, image_shift


def search(position, reach, period=(0.0, 0.0, 0.0)):
    found = find_pairs(Cpu(), position, reach, np.zeros(len(reach), np.uint8), period)
    steps = np.transpose(image_shift(found.image.astype(int), (1, 1, 1)))
    pairs = zip(found.first.tolist(), found.second.tolist(), steps, strict=True)
    return sorted((i, j, *step) if i < j else (j, i, *-step) for i, j, step in pairs)


def brute_force(position, reach, period=(0.0, 0.0, 0.0)):
    pairs = []
    for step in itertools.product(*[(-1, 0, 1) if length else (0,) for length in period]):
        distance = np.linalg.norm(position[:, None] + np.multiply(step, period) - position, axis=2)
        pairs += [(i, j, *step) for i, j in np.argwhere(np.triu(distance < reach[:, None] + reach, 1))]
    return sorted(pairs)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    count=st.integers(1, 400),
    ratio=st.sampled_from([1, 1.5, 4, 100]),
    box=st.tuples(*[st.sampled_from([2.0, 5.0, 40.0])] * 3),
    periodic=st.tuples(*[st.booleans()] * 3),
    strays=st.booleans(),
)
def test_pairs_match_brute_force(seed, count, ratio, box, periodic, strays):
    random = np.random.default_rng(seed)
    position, reach = random.random((count, 3)) * box, 0.999 * float(ratio) ** -random.random(count)
    if strays:
        position[: count // 3] += np.where(periodic, 0, random.choice([-1e8, 300, 1e5], 3))
    period = tuple(np.multiply(box, periodic).tolist())
    assert search(position, reach, period) == brute_force(position, reach, period)


def test_centres_exactly_on_cell_borders():
    position, reach = np.indices((7, 7, 7)).reshape(3, -1).T * 0.5, np.full(343, 0.5)
    assert search(position, reach) == brute_force(position, reach)


def test_memory_follows_the_bodies_not_the_space():
    position = np.random.default_rng(0).random((20_000, 3)) * 1e5
    search(position[:10], np.ones(10))
    tracemalloc.start()
    search(position, np.ones(len(position)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * len(position)


def test_colours_never_repeat_at_a_body():
    random = np.random.default_rng(1)
    first = np.r_[random.integers(0, 50, 500), np.zeros(200)].astype(np.int32)  # body 0 needs more than 64
    second = (first + random.integers(1, 50, len(first))).astype(np.int32) % 50
    colours = Cpu().colour(first, second, 50)
    assert len({*zip(first, colours, strict=True), *zip(second, colours, strict=True)}) == 2 * len(first)
