"""The integrator: free motion, rotation and moves, for grains and named bodies alike."""
