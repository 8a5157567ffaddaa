"""Onboard perception for a spraying drone: camera frames in, timed nozzle commands out."""

from pkgutil import extend_path

# Run from a checkout or a pip install, the generated `msg` package lies in another folder.
__path__ = extend_path(__path__, __name__)
