"""Answers where the time went."""
