"""Data sets: registering them, reading their labels and drawing the demo's."""

from .registration import register_datasets

__all__ = ["register_datasets"]
