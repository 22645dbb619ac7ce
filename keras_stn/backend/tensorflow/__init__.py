"""The TensorFlow fast paths, and the uses of TensorFlow's private API that they need.

The twin of each interface function, in the module of the same name in
`keras_stn.backend.portable`, documents its contract. The docstrings here explain the differences.
"""
