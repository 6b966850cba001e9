"""The paper's evaluation, and more, from object tables that have ground truth."""
