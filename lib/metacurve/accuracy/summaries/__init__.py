"""Summaries that are derived from the pooled logits, in the same way for every accuracy model."""
