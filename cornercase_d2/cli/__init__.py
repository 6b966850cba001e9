"""The commands that need Detectron2."""
