"""Games on disk and as training batches."""
