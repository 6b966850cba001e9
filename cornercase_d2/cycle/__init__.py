"""The paper's Section 7: train, mine the next images, label the chosen ones, and repeat."""
