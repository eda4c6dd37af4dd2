"""What a model is (schema, tally and settings), how it is trained, and how it answers."""
