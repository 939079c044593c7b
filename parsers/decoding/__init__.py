"""From stored bytes to numbers. Each format builds its decoder from these."""
