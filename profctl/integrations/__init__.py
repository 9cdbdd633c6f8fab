"""Other tools and flows that drive or read a recording, a folder each."""
