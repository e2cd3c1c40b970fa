"""Named bodies, their joints, and their contacts with grains."""
