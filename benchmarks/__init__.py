"""Benchmarks of speed and memory, with targets and comparisons with LAMMPS and Chrono. Run them with `make bench`."""
