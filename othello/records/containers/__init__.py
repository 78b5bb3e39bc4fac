"""The kinds of file. Each finds its records, and leaves their spelling to `notations`."""
