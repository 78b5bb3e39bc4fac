"""The measurements behind the papers' figures. Each is made when first asked for, and kept."""
