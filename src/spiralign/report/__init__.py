"""Figures and the HTML report, drawn from a run folder's tables alone."""
