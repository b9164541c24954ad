"""Results that combine several fits: model comparisons, contrasts and tables of outcomes."""
