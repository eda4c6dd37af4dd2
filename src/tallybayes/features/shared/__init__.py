"""Ways to count and to score that several kinds are built on."""
