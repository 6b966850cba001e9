"""Tables, their provenance, and the run folder that holds them."""
