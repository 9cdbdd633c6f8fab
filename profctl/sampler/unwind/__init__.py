"""From registers and a copy of the stack to frames, by `.eh_frame`."""
