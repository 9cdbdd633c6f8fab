"""The feature model, presets and config files."""
