"""Plots of adverse-event data and fits. Each function takes ``ax`` and returns the axes."""
