"""Training settings as data. `keras_stn.training.tasks` has the code that acts on them."""
