"""Published results beside ours. `make validate` runs these studies and writes docs/validation.md."""
