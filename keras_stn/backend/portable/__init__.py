"""The backend interface in `keras.ops`, for any Keras backend.

Each function here documents the contract that its twin in `keras_stn.backend.tensorflow` is tested
against. The modules of the two packages have the same names.
"""
