"""Onboard perception for a spraying drone: camera frames in, timed nozzle commands out."""
