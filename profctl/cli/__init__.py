"""Flags and printing: the only place that prints or exits."""
