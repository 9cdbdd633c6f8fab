"""Records, from outside, the threads that Firefox does not."""
