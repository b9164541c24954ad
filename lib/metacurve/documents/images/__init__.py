"""The images of a document's figures."""
