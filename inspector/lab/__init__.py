"""The Lab: what a matrix, or a whole catalogue, loses and gains in each scheme."""
