"""Loads the labeled images of a user, in any of several formats, for classification."""
