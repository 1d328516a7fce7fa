"""Questions, the groups that answered them, and their split."""
