"""What a profile's markers say."""
