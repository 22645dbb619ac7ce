"""The accuracy, latency and memory of the document aligner."""
