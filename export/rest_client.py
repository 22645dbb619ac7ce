"""Sends JPEG or PNG files to TensorFlow Serving's REST API, and prints one line of JSON for each.

python export/rest_client.py sign.jpg [--url http://localhost:8501] [--aligned DIR]

It requires only the standard library. `grpc_client.py` reuses its command line and output.
"""

import argparse
import base64
import json
import sys
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

SIGNATURE_NAME = "serving_bytes"
TIMEOUT_SECONDS = 60
PNG_SIGNATURE = b"\x89PNG"

PredictFunction = Callable[[str, str, bytes], dict[str, Any]]


def predict(url: str, model_name: str, content: bytes) -> dict[str, Any]:
    """Returns the model's outputs for one image file. Raises `OSError` if the request fails."""
    instance = {"image_bytes": {"b64": base64.b64encode(content).decode()}}
    body = json.dumps({"signature_name": SIGNATURE_NAME, "instances": [instance]}).encode()
    predict_url = f"{url}/v1/models/{model_name}:predict"
    try:
        with urllib.request.urlopen(predict_url, body, timeout=TIMEOUT_SECONDS) as response:
            (outputs,) = json.load(response)["predictions"]
    except urllib.error.HTTPError as error:
        raise OSError(error.read().decode(errors="replace")) from error
    if "aligned_bytes" in outputs:
        outputs["aligned_bytes"] = base64.b64decode(outputs["aligned_bytes"]["b64"])
    return outputs


def save_aligned_image(content: bytes, output_directory: Path, stem: str) -> None:
    """Writes a PNG or JPEG file. Raises `FileExistsError` instead of overwriting one."""
    output_directory.mkdir(parents=True, exist_ok=True)
    suffix = ".png" if content.startswith(PNG_SIGNATURE) else ".jpg"
    with (output_directory / f"{stem}{suffix}").open("xb") as file:
        file.write(content)


def parse_arguments(default_url: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Send image files to TensorFlow Serving.")
    parser.add_argument("images", nargs="+", type=Path, help="JPEG or PNG files")
    parser.add_argument("--url", default=default_url, help=f"default: {default_url}")
    parser.add_argument("--model", default="model", help="the model's name in models.config")
    parser.add_argument("--aligned", type=Path, metavar="DIR", help="save the aligned images here")
    return parser.parse_args()


def main(predict_function: PredictFunction, default_url: str) -> None:
    arguments = parse_arguments(default_url)
    for image_path in arguments.images:
        try:
            outputs = predict_function(arguments.url, arguments.model, image_path.read_bytes())
            aligned_bytes = outputs.pop("aligned_bytes", None)
            if aligned_bytes and arguments.aligned:
                save_aligned_image(aligned_bytes, arguments.aligned, image_path.stem)
        except OSError as error:
            sys.exit(f"error: {image_path}: {error}")
        print(json.dumps({"image": str(image_path), **outputs}))


if __name__ == "__main__":
    main(predict, "http://localhost:8501")
