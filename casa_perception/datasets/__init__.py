"""Labelled photos in, one form out."""
