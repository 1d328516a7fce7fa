"""Pure functions from tables of answers to divergence, gaps, intervals and tests."""
