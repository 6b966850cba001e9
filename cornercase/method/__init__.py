"""From samples to objects, their criteria and their categories."""
