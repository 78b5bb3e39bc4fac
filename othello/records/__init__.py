"""Game records as people have them: one reader a format, detection, and the import itself."""
