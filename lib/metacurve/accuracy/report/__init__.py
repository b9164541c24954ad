"""The accuracy report: model selection, derived results, paragraphs, tables and figures."""
