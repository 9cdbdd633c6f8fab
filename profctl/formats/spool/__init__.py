"""What the sampler writes while it records."""
