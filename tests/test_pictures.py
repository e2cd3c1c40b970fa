"""Pictures and films."""

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image
from scenes import FLOOR, R, command, revolved, scene, spheres

from hpcgran import InputError, Motion, Revolved, Simulation, open_run, render
from hpcgran.geometry.walls import wall_surface
from hpcgran.pictures.camera import Camera
from hpcgran.pictures.colouring import FIELDS
from hpcgran.pictures.raster import draw


def test_a_nearer_sphere_hides_a_farther_one_and_a_wall():
    centres, colours = np.array([(60.0, 50, 100), (40.0, 50, 0)]), np.array([(0, 0, 1.0), (1.0, 0, 0)])
    wall = np.array([[(0.0, 0, 200), (99, 0, 200), (0, 99, 200)]])
    picture = draw((100, 100), centres, np.full(2, 20.0), colours, wall[:0], np.zeros(0, int), wall)
    red, blue = picture[..., 0] - picture[..., 2] > 0.1, picture[..., 2] - picture[..., 0] > 0.1
    lens = 400 * (2 * np.pi / 3 - np.sqrt(3) / 2)
    assert (red.sum(), blue.sum()) == pytest.approx((400 * np.pi, 400 * np.pi - lens), rel=0.03)
    assert (picture[5, 5] < 1).all() and (picture[95, 95] == 1).all()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures") / "out"
    far, near = spheres([(0, 0.2, 0.1)], diameter=0.1, tag=1), spheres([(0, -0.2, 0.1)], diameter=0.1, tag=2)
    walls = [FLOOR, revolved((0.3, 0.3), (0.3, 0), motion={"x": "t / 10"})]
    Simulation(scene(far, near, walls=walls, duration=0.2, output={"every": 0.05, "contacts": True}), folder).run()
    return folder


@pytest.mark.parametrize(("cut", "seen"), [("half", False), ("none", True)])
def test_the_cut_takes_away_the_nearer_grains(run, tmp_path, cut, seen):
    result = command(
        "render", run, "-o", tmp_path / "a.png", "--cut", cut, "--elevation", 80, "--size", 400, env={"DISPLAY": ""}
    )
    assert (result.returncode, result.stderr) == (0, "")
    red, _, blue = np.asarray(Image.open(tmp_path / "a.png"), float)[:, :-80].T
    assert ((blue - red > 40).sum() > 500, (red - blue > 40).sum() > 500) == (True, seen)


def test_every_field_gives_a_picture(run, tmp_path):
    for field in FIELDS:
        render(run, tmp_path / "a.jpg", colour=field, size=100)
        assert np.asarray(Image.open(tmp_path / "a.jpg")).std() > 10


def test_grains_and_their_floor_stay_in_view_when_walls_move_away(tmp_path):
    belt = FLOOR.model_copy(update={"motion": Motion(x="2 * t")})
    ring = revolved((0.2, 0.1), (0.2, 0.3), motion={"z": "t"})
    grains = spheres([(-0.4, 0, R), (0.4, 0, R)])
    Simulation(scene(grains, walls=[belt, ring], friction=0.0, duration=1.0), tmp_path / "out").run()
    run = open_run(tmp_path / "out")
    camera = Camera(run.scene, [last := run.frames[-1]], "none", -65, 18, 400)
    points = np.vstack([camera.bodies(last)[1], camera.wall_triangles(last.time).reshape(-1, 3)])
    assert (points[:, :2] > 0).all() and (points[:, 1::-1] < camera.shape).all()


def test_a_film_has_every_frame(run, tmp_path):
    for name in ("a.gif", "-b.MP4"):
        render(run, tmp_path / name, size=200)
    assert Image.open(tmp_path / "a.gif").n_frames == imageio_ffmpeg.count_frames_and_secs(tmp_path / "-b.MP4")[0] == 5


@pytest.mark.parametrize(
    ("name", "keys", "words"),
    [
        ("a.bmp", {}, "ends in .png"),
        ("a.png", {"colour": "sped"}, "did you mean 'speed'"),
        ("a.png", {"size": 10**6}, "size from"),
    ],
)
def test_a_picture_that_cannot_be_made_is_refused(run, tmp_path, name, keys, words):
    with pytest.raises(InputError, match=words):
        render(run, tmp_path / name, **keys)
    assert not list(tmp_path.iterdir())


def test_a_wall_is_shown_without_its_holes():
    holes = [{"centre": (0.5, 0), "radius": 0.2}, {"centre": (-0.3, 0.4), "radius": 0.01}]
    whole, pierced = (
        wall_surface(Revolved(profile=[(0, 0), (1, 0), (1, 1)], material="a", holes=each), None, None)
        for each in ([], holes)
    )
    lost = np.linalg.norm(whole.areas, axis=1).sum() - np.linalg.norm(pierced.areas, axis=1).sum()
    assert lost == pytest.approx(np.pi * (0.2**2 + 0.01**2), rel=0.005)
