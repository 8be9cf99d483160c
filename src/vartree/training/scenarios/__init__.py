"""Measuring a selected tree on random rows, on later rows and on new groups."""
