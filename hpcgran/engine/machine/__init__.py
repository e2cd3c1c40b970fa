"""The named bodies and their joints. Every rank holds them all, on its CPU, and takes the same steps."""
