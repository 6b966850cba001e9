"""To the labellers and back."""
