"""The commands that record a program, or time its launch."""
