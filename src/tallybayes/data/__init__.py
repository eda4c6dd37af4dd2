"""Whatever a user holds, turned into batches of columns."""
