"""The point of a segment or a triangle that is nearest the origin."""

from hpcgran.backend import Vec3, cross, dot, inlined


@inlined
def closest_on_segment(a: Vec3, b: Vec3) -> tuple[Vec3, float]:
    """Return the point of the segment ab that is nearest the origin, and its fraction of the way from a to b."""
    along = b - a
    share = min(max(-dot(a, along) / (dot(along, along) + 1e-300), 0.0), 1.0)
    return a + along * share, share


@inlined
def plane_weights(a: Vec3, b: Vec3, c: Vec3, normal: Vec3) -> Vec3:
    """Return the unnormalised barycentric weights of a, b and c for the origin's projection onto their plane.

    Their sum is the dot product of `normal` with twice the triangle's area vector.
    """
    return Vec3(dot(normal, cross(b, c)), dot(normal, cross(c, a)), dot(normal, cross(a, b)))


@inlined
def closest_on_triangle(a: Vec3, b: Vec3, c: Vec3) -> tuple[Vec3, Vec3]:
    """Return the point of the triangle abc that is nearest the origin, and its barycentric weights.

    If the point is inside the face, it lies exactly along the normal, however near the origin it is.
    """
    normal = cross(b - a, c - a)
    weights, square = plane_weights(a, b, c, normal), dot(normal, normal)
    if min(weights.x, weights.y, weights.z) > 0.0 and square > 0.0:
        return normal * (dot(normal, a) / square), weights * (1.0 / square)
    (p, s), (q, t), (r, u) = closest_on_segment(a, b), closest_on_segment(b, c), closest_on_segment(c, a)
    pp, qq, rr = dot(p, p), dot(q, q), dot(r, r)
    if pp <= min(qq, rr):
        return p, Vec3(1.0 - s, s, 0.0)
    return (q, Vec3(0.0, 1.0 - t, t)) if qq <= rr else (r, Vec3(u, 0.0, 1.0 - u))
