"""Valves on an autopilot's outputs, driven over MAVLink."""
