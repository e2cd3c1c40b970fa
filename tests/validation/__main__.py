import os
import sys

from . import beds, bodies, convergence, papers, soft_spheres  # noqa: F401
from .page import KEPT, STUDIES, run, write

os.environ["HPCGRAN_DEVICE"] = "cpu"
if unknown := set(sys.argv[1:]) - set(STUDIES):
    raise SystemExit(f"There is no study named {unknown.pop()}; choose from {', '.join(STUDIES)}")
for name in STUDIES:
    if name in sys.argv[1:] or not sys.argv[1:]:
        run(name)
if all((KEPT / f"{name}.json").exists() for name in STUDIES):
    write()
else:
    print("The page is written once every study has been run.")
