"""Everything that stays fixed during a run, in the form that kernels read."""
