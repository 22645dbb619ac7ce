"""SavedModel and TFLite exports. Each is reloaded and compared with its model before it is kept."""

from keras_stn.export.saved_model import export_saved_model
from keras_stn.export.tflite import export_tflite
from keras_stn.export.verification import ExportError

__all__ = ["ExportError", "export_saved_model", "export_tflite"]
