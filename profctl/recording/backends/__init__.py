"""The ways to record, behind one protocol."""
