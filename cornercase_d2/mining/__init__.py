"""Run a model over unlabelled images, and choose those that are worth labelling."""
