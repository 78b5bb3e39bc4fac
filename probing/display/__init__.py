"""Drawing, tables and captions that all analyses share. It knows no single analysis."""
