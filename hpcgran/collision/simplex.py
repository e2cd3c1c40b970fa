"""The point of a segment or a triangle that is nearest the origin."""

from hpcgran.backend import Vec3, cross, dot, inlined


@inlined
def on_segment(a: Vec3, b: Vec3) -> tuple[Vec3, float]:
    """And how far it is from a to b."""
    along = b - a
    share = min(max(-dot(a, along) / (dot(along, along) + 1e-300), 0.0), 1.0)
    return a + along * share, share


@inlined
def plane_weights(a: Vec3, b: Vec3, c: Vec3, normal: Vec3) -> Vec3:
    """Of the corners, for the origin's foot on their plane. Their sum is `normal` dot twice the area."""
    return Vec3(dot(normal, cross(b, c)), dot(normal, cross(c, a)), dot(normal, cross(a, b)))


@inlined
def on_triangle(a: Vec3, b: Vec3, c: Vec3) -> tuple[Vec3, Vec3]:
    """And the weights of the corners. On the face, the point lies exactly along the normal however near it is."""
    normal = cross(b - a, c - a)
    weights, square = plane_weights(a, b, c, normal), dot(normal, normal)
    if min(weights.x, weights.y, weights.z) > 0.0 and square > 0.0:
        return normal * (dot(normal, a) / square), weights * (1.0 / square)
    (p, s), (q, t), (r, u) = on_segment(a, b), on_segment(b, c), on_segment(c, a)
    pp, qq, rr = dot(p, p), dot(q, q), dot(r, r)
    if pp <= min(qq, rr):
        return p, Vec3(1.0 - s, s, 0.0)
    return (q, Vec3(0.0, 1.0 - t, t)) if qq <= rr else (r, Vec3(u, 0.0, 1.0 - u))
