"""Plots of test accuracy. Each public function accepts an optional ``ax`` and returns the axes."""
