"""Choose the images to label."""
