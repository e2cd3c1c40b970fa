"""A run's folder: frames, checkpoints and the log. Reading it needs neither MPI nor the compiler."""
