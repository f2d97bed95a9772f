"""One document, written out in each format."""
