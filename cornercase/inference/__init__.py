"""Run a source over images, and write a run folder."""
