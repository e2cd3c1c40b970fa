"""Starting, resuming, recording, steering and stopping a run."""
