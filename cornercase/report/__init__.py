"""Pages that show what an object table holds."""
