"""The learned curve for many channels at once, with a prior that they learn from each other."""
