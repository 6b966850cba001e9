"""Pictures of what an object table holds."""
