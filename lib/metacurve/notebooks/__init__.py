"""Execute chapters, and convert them to plain notebooks, HTML pages, tables and figures."""
