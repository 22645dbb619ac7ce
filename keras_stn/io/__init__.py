"""Files, archives, images and CSV tables. It imports neither Keras nor TensorFlow."""
