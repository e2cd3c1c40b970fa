"""The time step and the state that it advances, with no files and no user interface."""
