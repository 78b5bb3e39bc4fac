"""Which parts of a model make an output: by patching them, and by what each adds."""
