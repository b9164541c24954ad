"""Run a complete adverse-event review, and build its conclusions, tables and figures."""
