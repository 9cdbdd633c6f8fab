"""DWARF call frame information: a binary's unwind table."""
