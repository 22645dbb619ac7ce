"""The document aligner: a cascade that is trained on corners."""
