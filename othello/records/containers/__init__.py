"""One reader for each file format. A reader finds the records, and `notations` parses them."""
