"""The stock call, which is what a user would write without Kinesight.

As a script it names the action in one video: python benchmarks/stock.py VIDEO
"""

import os
import sys

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import av
import numpy as np
import torch
from transformers import XCLIPModel, XCLIPProcessor

CHECKPOINT = "microsoft/xclip-base-patch32"
REVISION = "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963"


class StockCall:
    def __init__(self):
        self.processor = XCLIPProcessor.from_pretrained(CHECKPOINT, revision=REVISION)
        self.model = XCLIPModel.from_pretrained(CHECKPOINT, revision=REVISION).eval()

    @torch.inference_mode()
    def __call__(self, path):
        """The embedding of each of 8 frames, and of the clip. No time is spent on text."""
        with av.open(str(path)) as container:
            frames = list(container.decode(video=0))
        chosen = ((np.arange(8) + 0.5) * len(frames) / 8).astype(int)
        pictures = [frames[index].to_ndarray(format="rgb24") for index in chosen]
        pixels = self.processor.image_processor(pictures, return_tensors="pt").pixel_values
        per_frame = self.model.visual_projection(self.model.vision_model(pixels[0]).pooler_output)
        return per_frame.numpy(), self.model.mit(per_frame[None]).pooler_output[0].numpy()

    @torch.inference_mode()
    def name(self, path, labels):
        tokens = self.processor.tokenizer(labels, padding=True, return_tensors="pt")
        text = self.model.get_text_features(**tokens).pooler_output
        scores = torch.nn.functional.normalize(text).numpy() @ self(path)[1]
        return labels[scores.argmax()]


if __name__ == "__main__":
    print(StockCall().name(sys.argv[1], ["walking", "running", "jumping"]))
