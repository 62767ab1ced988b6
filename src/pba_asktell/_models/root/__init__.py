"""The root of a noisy monotone function."""
