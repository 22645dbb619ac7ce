"""The public and synthetic datasets of the built-in recipes."""
