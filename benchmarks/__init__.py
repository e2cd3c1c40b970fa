"""Speed and memory targets, measured beside LAMMPS and Chrono. Run with `make bench`."""
