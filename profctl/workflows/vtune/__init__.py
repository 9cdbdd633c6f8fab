"""Puts Firefox's markers on Intel VTune's timeline."""
