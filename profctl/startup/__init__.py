"""Flows that drive a recording: timing launches, and collecting for VTune."""
