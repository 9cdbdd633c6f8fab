"""DWARF call frame information: a binary's unwind table.

The table has a frame description entry (FDE) for each function, and those share common information
entries (CIE). Together they hold a small program. Running it up to an address gives the rule there:
how to compute the canonical frame address (CFA), which is the caller's stack pointer, and where the
caller's registers and the return address were saved. `table` finds the entry, and `rules` runs it.
"""
