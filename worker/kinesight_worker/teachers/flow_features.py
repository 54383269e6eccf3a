"""OFF: an image network's features of optical flow, drawn as a picture."""

import cv2
import numpy as np

from kinesight.arrays import Arrays
from kinesight.sampling.chunks import sampled_ticks
from kinesight.sampling.flow_pictures import flow_picture
from kinesight.settings import Settings
from kinesight.specs.teachers import FlowFeatures
from kinesight_worker.networks.network import Network
from kinesight_worker.teachers.crops import classifier_network, run_on_crops
from kinesight_worker.teachers.protocol import Chunk, Watch, one_row_each
from kinesight_worker.time_steps import TimeStep


class FlowFeatureTeacher:
    def __init__(self, spec: FlowFeatures, settings: Settings) -> None:
        self._spec = spec
        self._network = classifier_network(spec.weights, spec.frame_side, settings)

    def watch(self, chunk: Chunk) -> Watch:
        return _Watch(chunk, self._spec, self._network)


class _Watch:
    def __init__(self, chunk: Chunk, spec: FlowFeatures, network: Network) -> None:
        self._chunk, self._network = chunk, network
        self._size_wh = (spec.frame_side, spec.frame_side)
        self._ticks = sampled_ticks(chunk.ticks, spec.frames_per_second)
        self._is_due = False
        self._pictures: dict[int, np.ndarray] = {}

    def add(self, step: TimeStep) -> None:
        # A tick that repeats a frame has no flow, so the next tick is used.
        self._is_due |= step.tick in self._ticks
        if self._is_due and step.moved:
            flow = step.motion(self._chunk.people(step.tick)).compensated
            picture = flow_picture(flow * step.flow_scale / min(self._chunk.size_wh))
            self._pictures[step.tick] = cv2.resize(picture, self._size_wh)
            self._is_due = False

    def finish(self) -> Arrays:
        outputs = run_on_crops(self._network, list(self._pictures.values()), self._size_wh)
        return one_row_each(list(self._pictures), features=outputs["features"].astype(np.float16))
