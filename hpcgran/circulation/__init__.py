"""Inlets, outlets and meters, through which grains enter and leave a scene."""
