"""Audiences and their preferences: candidates in, counted pairs out."""
