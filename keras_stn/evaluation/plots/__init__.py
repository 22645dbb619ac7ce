"""Matplotlib figures of evaluation results and of the training history."""
