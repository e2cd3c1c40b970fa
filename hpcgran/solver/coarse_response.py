"""How grains respond to the field phi of the coarse correction, for the contacts of spheres and for manifold points.

A contact scales by the mean phi of its two bodies. A body therefore gets phi times its net impulse, and a part that is
linear in ∇phi. For a sphere, that part is its stress times ∇phi. A body of any other shape also rocks, and its
neighbours lie at any distance, so its response to each component of ∇phi is summed from its points.
"""

from typing import Any, NamedTuple

from hpcgran.backend import (
    Index,
    Real,
    Row,
    Vec3,
    column,
    cross,
    dispatch_on_class,
    dot,
    gather,
    inlined,
    kernel,
    like,
    read_rows,
    set_column,
    where,
    write_rows,
)
from hpcgran.state import Array

from . import point_law as law
from . import sphere_law
from .point_law import Points, read_pair, tensor_times, write_pair
from .scaling import point_work, residual_work, scalable_impulse, scale_and_apply, spring_energy


class GradientResponse(NamedTuple):
    """The impulse and the moment that each body gets from a unit ∇phi along x, along y and along z.

    The rows are laid out as those of motion, and moments are divided by the body's radius: (bodies, 8) real.
    """

    x: Array
    y: Array
    z: Array
    mobility: Array
    """The rows of `Points.mobility`."""


def _sphere_terms(motion: Array, contacts: Any, k: Index, impulse: Array, onto_cone: bool) -> tuple[Vec3, Real, Real]:
    n, p = column(contacts.normal, k), column(impulse, k)
    u, _ = sphere_law.contact_motion(motion, contacts, k, n)
    return p, residual_work(p, p, n, u, contacts.bias[k], contacts.friction[k], onto_cone), like(p.x, 0.0)


def _point_terms(motion: Array, points: Points, k: Index, impulse: Array, onto_cone: bool) -> tuple[Vec3, Real, Real]:
    a, b = read_rows(motion, points.first, k), read_rows(motion, points.second, k)
    p = scalable_impulse(points, k, impulse)
    return p, point_work(points, k, impulse, a, b, onto_cone), spring_energy(points, k, p)


contact_terms = dispatch_on_class(Points, _point_terms, _sphere_terms)
"""Return the impulse of a contact that scales, its residual work, and twice the energy in its compliance."""


def _scale_spheres(motion: Array, contacts: Any, k: Index, impulse: Array, phi: Real) -> None:
    change = column(impulse, k) * phi
    set_column(impulse, k, column(impulse, k) + change)
    sphere_law.push(motion, contacts, k, column(contacts.normal, k), change)


def _scale_points(motion: Array, points: Points, k: Index, impulse: Array, phi: Real) -> None:
    write_pair(motion, points, k, scale_and_apply(points, k, impulse, read_pair(motion, points, k), phi))


scale_contact = dispatch_on_class(Points, _scale_points, _scale_spheres)
"""Scale a contact's impulse by 1 + phi, and apply the change to its bodies."""


@kernel(on_lanes=True)
def apply_unscaled(k: Index, motion: Array, points: Points, impulse: Array) -> None:
    """Apply the part of a point's unknown that does not scale to its bodies."""
    unscaled = column(impulse, k) - scalable_impulse(points, k, impulse)
    write_pair(motion, points, k, law.apply_impulse(points, k, read_pair(motion, points, k), unscaled))


@inlined
def _add_impulse(rows: Array, ends: Array, k: Index, p: Vec3, moment: Vec3) -> None:
    row = read_rows(rows, ends, k)
    p, moment = Vec3(row[0], row[1], row[2]) + p, law.spin_of(row) + moment
    write_rows(rows, ends, k, (p.x, p.y, p.z, row[3], moment.x, moment.y, moment.z, row[7]))


@kernel(on_lanes=True)
def accumulate_response(
    k: Index, rows: Array, points: Points, impulse: Array, radius: Array, bodies: int, axis: int
) -> None:
    """Add to both bodies of a point the impulse and moment that it gives them under a unit ∇phi along an axis."""
    own = points.data[law.ARM + axis, k] * gather(radius, points.first, k)
    other = points.data[law.OTHER_ARM + axis, k] * gather(radius, points.second, k)
    to_midpoint = where(points.second[k] < bodies, (own - other) * like(own, 0.5), like(own, 0.0))
    p = scalable_impulse(points, k, impulse) * to_midpoint
    moment, other_moment = (
        cross(law.get_vector(points, law.ARM, k), p),
        cross(law.get_vector(points, law.OTHER_ARM, k), p),
    )
    if law.has_rolling(points):
        twist = law.get_vector(points, law.TWIST, k) * to_midpoint
        moment = moment + twist * points.data[law.SHARE, k]
        other_moment = other_moment + twist * points.data[law.OTHER_SHARE, k]
    _add_impulse(rows, points.first, k, p, moment)
    _add_impulse(rows, points.second, k, p, other_moment)


Products = tuple[Vec3, Vec3, Vec3]


@inlined
def _translation_products(x: Vec3, y: Vec3, z: Vec3, inverse_mass: Real, change: Vec3) -> Products:
    squares, products = Vec3(dot(x, x), dot(y, y), dot(z, z)), Vec3(dot(y, z), dot(x, z), dot(x, y))
    return squares * inverse_mass, products * inverse_mass, Vec3(dot(x, change), dot(y, change), dot(z, change))


def _sphere_products(s: Row, _: Any, body: Array, k: Index, radius: Real, inverse_mass: Real, change: Vec3) -> Products:
    x, y, z = Vec3(s[0], s[5], s[4]) * -radius, Vec3(s[5], s[1], s[3]) * -radius, Vec3(s[4], s[3], s[2]) * -radius
    return _translation_products(x, y, z, inverse_mass, change)


@inlined
def _impulse_and_moment(rows: Array, body: Array, k: Index, weight: Real) -> tuple[Vec3, Vec3]:
    row = read_rows(rows, body, k)
    return Vec3(row[0], row[1], row[2]) * weight, law.spin_of(row) * weight


def _shape_products(
    s: Row, response: GradientResponse, body: Array, k: Index, radius: Real, inverse_mass: Real, change: Vec3
) -> Products:
    weight, mobility = where(radius > 0, like(radius, 1.0), radius), read_rows(response.mobility, body, k)
    x, about_x = _impulse_and_moment(response.x, body, k, weight)
    y, about_y = _impulse_and_moment(response.y, body, k, weight)
    z, about_z = _impulse_and_moment(response.z, body, k, weight)
    squares, products, mixed = _translation_products(x, y, z, inverse_mass, change)
    x, y, z = tensor_times(mobility, about_x), tensor_times(mobility, about_y), tensor_times(mobility, about_z)
    squares = squares + Vec3(dot(x, about_x), dot(y, about_y), dot(z, about_z))
    return squares, products + Vec3(dot(y, about_z), dot(x, about_z), dot(x, about_y)), mixed


gradient_products = dispatch_on_class(GradientResponse, _shape_products, _sphere_products)
"""Return the products in kinetic energy of a body's responses to ∇phi: xx, yy, zz, then yz, xz, xy, and then those with
the `change` in velocity that a phi of 1 gives. They come from a `GradientResponse` if there is one, and otherwise from
the stress `s`. A body of zero `radius` is left out."""
