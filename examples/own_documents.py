"""Fine-tunes the document aligner on a custom planar object, and rectifies new images of it.

python examples/own_documents.py LABELED_IMAGES NEW_IMAGES

LABELED_IMAGES is a directory with a corners.csv file, or with LabelMe or COCO annotations.
"""

import sys

from keras_stn import align_photos, train

labeled_images, new_images = sys.argv[1:]

# This fine-tunes the preset, and evaluates it on held-out images.
run = train("document_aligner", labeled_images)
print(f"The held-out images with the largest errors are in {run.folder / 'worst_cases.png'}")

output_directory = run.folder / "pages"
results = align_photos(run.folder, new_images, output_directory, overlay=True)
page_count = sum(result.page is not None for result in results)
print(f"Wrote {page_count} pages to {output_directory}")
