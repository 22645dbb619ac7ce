"""From image files to rectified pages, without Keras or TensorFlow."""
