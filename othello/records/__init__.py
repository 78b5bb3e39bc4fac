"""Imports game records from other people's files.

A file passes through these modules in turn:

1. `sources` finds the file, and unpacks it if it is an archive.
2. `detect` works out the file's format.
3. A reader in `containers` finds the records in the file, and `notations` parses each record.
4. `mirror` swaps left and right, if the user asks for that.
5. `validate` replays the games against the rules.

`importer` runs these steps, and `record` defines the types that pass between them.
"""
