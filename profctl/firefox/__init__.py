"""Firefox's installs, processes, profiles and prefs, and its DevTools protocol."""
