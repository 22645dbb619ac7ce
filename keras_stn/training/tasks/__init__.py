"""One module for each model family, with the tasks that train and evaluate its recipes."""
