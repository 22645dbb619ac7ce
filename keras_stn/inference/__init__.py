"""Stored models, preprocessing and TFLite inference, without Keras or TensorFlow."""
