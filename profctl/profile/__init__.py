"""The model of a profile, which no file format shows through."""
