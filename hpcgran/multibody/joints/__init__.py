"""Joints, limits, motors and springs, as scalar constraint rows that are solved together."""
