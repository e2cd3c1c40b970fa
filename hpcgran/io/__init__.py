"""The files that hpcgran reads and writes: a run's folder, beds of grains, motion tables and FCLIB problems.

Reading a run's folder needs neither MPI nor the compiler.
"""
