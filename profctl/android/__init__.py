"""Devices, their Gecko apps, and GeckoView's config."""
