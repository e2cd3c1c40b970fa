"""The time step, the criteria for accepting it, and the control of its length and its sweeps."""
