"""Readers of class labels and corner labels."""
