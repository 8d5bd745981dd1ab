"""Runs the same commands on each platform, and compares what they print and write."""
