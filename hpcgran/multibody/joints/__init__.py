"""Joints, motors and springs, as scalar rows that are solved together."""
