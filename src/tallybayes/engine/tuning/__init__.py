"""Settings and column pairs, chosen by scoring a sample against the counts without it."""
