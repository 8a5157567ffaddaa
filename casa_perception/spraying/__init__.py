"""Boxes and poses in, valve pulses out."""
