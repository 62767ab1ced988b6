"""Replay, statuses, levels and results for a whole array of channels."""
