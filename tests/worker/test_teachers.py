"""The teachers' networks: trained ones on real clips, the rest with random weights."""

import json

import numpy as np
import onnx
import pytest
import torch
import torchvision
import transformers
from numpy.testing import assert_allclose

from kinesight.clips import Clip
from kinesight.descriptors import DescriptorOptions
from kinesight.errors import UnavailableError, UsageError
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.specs.backbones import RESNET18
from kinesight.specs.base import Checkpoint
from kinesight.specs.box_labels import BOX_LABELS, COCO_NAMES, PERSON
from kinesight.specs.teachers import (
    ATTENTION,
    DETR,
    MOTION_SALIENCY,
    PERSON_ACTIONS,
    PERSON_VIEWS,
    Detector,
    MotionSaliency,
    OnnxSaliency,
    Pose,
    TorchvisionDetector,
    WholeFrame,
)
from kinesight.store import Store
from kinesight.video import open_video, video_id
from kinesight_worker import pipeline
from kinesight_worker.networks import checkpoints as weights_module
from kinesight_worker.networks.torch_runner import TorchRunner
from kinesight_worker.pipeline import Pipeline
from kinesight_worker.teachers import create_teacher, crops, modules, person_views
from kinesight_worker.teachers.crops import surroundings
from kinesight_worker.teachers.detector import best_boxes
from kinesight_worker.teachers.pose import peaks
from kinesight_worker.time_steps import time_steps
from kinesight_worker.trajectories import FlowEstimator

SETTINGS = Settings(threads=1)
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


@pytest.fixture(scope="module")
def walk(data):
    return data / "weizmann" / "walk" / "daria_walk.avi"


@pytest.fixture(scope="module")
def extract(walk, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))

    def run(*teachers, settings=SETTINGS):
        extractor = Pipeline(store, Preset(backbone=RESNET18, teachers=teachers), settings)
        clip = Clip(video_id(walk))
        extractor.extract(walk, [clip], name=walk.name)
        return extractor.features, clip

    return run


@pytest.fixture(scope="module")
def person(walk):
    """Where she is at each tick: the camera is still, so she is what differs from the median."""
    with open_video(walk) as video:
        greys = np.array([frame.grey() for frame in video.at_ticks(range(51))], float)
    different = np.abs(greys - np.median(greys, axis=0)) > 30
    return np.array([np.median(np.argwhere(each), axis=0)[::-1] / (180, 144) for each in different])


def pictures_of(path, size_wh):
    with open_video(path) as video:
        return np.stack([frame.rgb(size_wh) for frame in video.at_ticks([10, 30])])


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    """Saves a model as if it had been downloaded."""
    download = weights_module.download

    def save(model, preprocessing):
        model.save_pretrained(tmp_path / "model")
        (tmp_path / "model" / "preprocessor_config.json").write_text(json.dumps(preprocessing))
        ours = Checkpoint(repository="tests/random", revision="0")
        for module in (weights_module, modules):
            monkeypatch.setattr(
                module, "download", lambda w, **_: tmp_path / "model" if w == ours else download(w)
            )
        return ours

    torch.manual_seed(0)
    return save


def test_the_default_teachers_find_the_walker(extract, person):
    features, clip = extract(DETR, ATTENTION, MOTION_SALIENCY)
    seen = features.observations(clip, DETR)
    people = seen["label"] == PERSON
    assert set(seen["tick"][people]) == set(seen["frames"])
    centres = seen["box"][people].reshape(-1, 2, 2).mean(axis=1)
    assert_allclose(centres, person[seen["tick"][people]], atol=0.1)
    assert_allclose(seen["imagenet_score"].sum(axis=1), 1, atol=0.3)

    for spec, contrast in ((ATTENTION, 1.5), (MOTION_SALIENCY, 5)):
        seen = features.observations(clip, spec)
        height, width = seen["map"].shape[1:]
        x, y = (person[seen["tick"]] * (width, height)).astype(int).T
        assert seen["map"][np.arange(len(x)), y, x].mean() > contrast * seen["map"].mean()

    fewer = DescriptorOptions(rbf=False, singular_vectors=1, moments=("mean", "subspace"))
    assert features.descriptor(clip, DETR).shape == (8498,)
    assert features.descriptor(clip, DETR, fewer).shape == (2 * 1178,)


def test_person_views_show_the_walker_and_share_the_detectors_decoding(walk, tmp_path, monkeypatch):
    shown, passes = [], []
    monkeypatch.setattr(
        person_views, "crop", lambda *given: shown.append(given[1]) or crops.crop(*given)
    )
    monkeypatch.setattr(
        pipeline, "time_steps", lambda *given: passes.append(1) or time_steps(*given)
    )
    clip, preset = Clip(video_id(walk)), Preset(backbone=RESNET18, teachers=(PERSON_VIEWS,))
    extractor = Pipeline(Store(tmp_path), preset, SETTINGS)
    extractor.extract(walk, [clip], name=walk.name)
    assert len(passes) == 1
    # She is half as tall as the frame, and walks from its right to its left.
    assert all(0.4 < y1 - y0 < 0.8 for _, y0, _, y1 in shown)
    assert shown[0][0] > shown[1][0] > shown[2][0]
    first, middle, last = extractor.features.observations(clip, PERSON_VIEWS)["features"]
    early, late = extractor.features.descriptor(clip, PERSON_VIEWS)
    assert_allclose(early, (2 * first + middle) / 3, atol=0.05)
    assert_allclose(late, (middle + 2 * last) / 3, atol=0.05)


def test_exports_agree_with_float32_at_another_shape(walk):
    pictures = pictures_of(walk, (252, 294))
    detector = create_teacher(DETR, SETTINGS)
    ours = detector.detect(pictures)
    exact = TorchRunner(detector.blueprint(), "cpu")(pictures=pictures)
    sure = exact["confidences"] > 0.9
    assert sure.any()
    assert (ours["labels"][sure] == exact["labels"][sure]).all()
    assert_allclose(ours["boxes"][sure], exact["boxes"][sure], atol=0.03)

    attention = create_teacher(ATTENTION, SETTINGS)
    maps = np.concatenate([rows["map"] for rows in attention.look(pictures, [10, 30])])
    exact = TorchRunner(attention.blueprint(), "cpu")(pictures=pictures)["maps"]
    assert maps.shape == (2, 21, 18)
    assert np.corrcoef(maps.ravel(), exact.ravel())[0, 1] > 0.98


def test_a_crowd_does_not_push_out_the_ball():
    labels, confidences = np.array([1, 1, 1, 37, 2]), np.array([0.97, 0.99, 0.98, 0.6, 0.4])
    kept = best_boxes(Detector(max_boxes=3), np.zeros((5, 4)), labels, confidences)
    assert kept["confidence"].tolist() == [0.99, 0.6, 0.98]


def test_person_actions_and_whole_frames(extract, person):
    features, clip = extract(PERSON_ACTIONS, WholeFrame())
    seen = features.observations(clip, PERSON_ACTIONS)
    assert "walking" in [BOX_LABELS[label] for label in seen["label"]]
    assert_allclose(seen["box"].reshape(-1, 2, 2).mean(axis=1), person[seen["tick"]], atol=0.1)
    assert features.observations(clip, WholeFrame())["box"].tolist() == [[0, 0, 1, 1]] * 3
    descriptors = features.descriptors(clip)
    assert (
        descriptors["odf_person_actions"].shape == descriptors["odf_whole_frame"].shape == (8498,)
    )


def test_people_are_kept_out_of_the_camera_fit(extract, person, monkeypatch):
    given, estimate = [], FlowEstimator.__call__

    def recording(self, before, after, boxes):
        given.append(boxes[0].reshape(2, 2).mean(axis=0))
        return estimate(self, before, after, boxes)

    monkeypatch.setattr(FlowEstimator, "__call__", recording)
    extract(MotionSaliency(people=DETR), MotionSaliency(people=DETR, map_size_wh=(32, 32)))
    assert len(given) == 50, "one flow for each pair of ticks, whatever the number of teachers"
    assert_allclose(given[9:40], person[10:41], atol=0.05)


def test_coco_ids_are_torchvisions():
    theirs = torchvision.models.detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    assert [name or "N/A" for name in COCO_NAMES[1:]] == theirs[1:]
    assert len(set(BOX_LABELS[91:])) == 80


def test_faster_rcnn(extract, walk, monkeypatch):
    spec = TorchvisionDetector(
        architecture="fasterrcnn_mobilenet_v3_large_320_fpn", frame_side=120, min_confidence=0
    )

    def unreachable(*arguments, **options):
        raise OSError("no route")

    monkeypatch.setattr(torchvision.models, "get_model", unreachable)
    with pytest.raises(UnavailableError, match="could not be downloaded: no route"):
        extract(spec)

    torch.manual_seed(0)
    model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, box_score_thresh=0
    )
    monkeypatch.setattr(torchvision.models, "get_model", lambda *arguments, **options: model)
    features, clip = extract(spec)
    seen = features.observations(clip, spec)
    assert seen["counts"].tolist() == [5, 5, 5]

    with open_video(walk) as video:
        picture = next(video.at_ticks(seen["frames"][:1].tolist())).rgb((155, 124))
    [theirs] = model([torch.tensor(picture).permute(2, 0, 1) / 255])
    assert seen["label"][0] == theirs["labels"][0]
    assert_allclose(seen["box"][0] * (155, 124, 155, 124), theirs["boxes"][0].detach(), atol=0.2)


def small_rt_detr(classes):
    backbone = transformers.RTDetrResNetConfig(
        depths=[1] * 4, hidden_sizes=[16, 16, 32, 32], embedding_size=16, out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[16, 32, 32],
        encoder_hidden_dim=32,
        decoder_in_channels=[32] * 3,
        d_model=32,
        decoder_layers=1,
        num_queries=20,
        num_labels=classes,
    )
    return transformers.RTDetrForObjectDetection(config).eval()


def test_a_detector_with_80_classes_and_no_background(checkpoint, walk, tmp_path):
    model = small_rt_detr(80)
    for name, bias in model.named_parameters():
        if name.endswith("class_embed.0.bias"):
            bias.data[79] = 20
    spec = Detector(weights=checkpoint(model, {"do_normalize": False}))
    teacher = create_teacher(spec, Settings(threads=1, cache_dir=tmp_path))
    pictures = pictures_of(walk, (288, 288))
    ours = teacher.detect(pictures)
    assert {BOX_LABELS[label] for label in ours["labels"].ravel()} == {"toothbrush"}
    with torch.no_grad():
        theirs = model(torch.tensor(pictures).permute(0, 3, 1, 2) / 255)
    corners = transformers.image_transforms.center_to_corners_format(theirs.pred_boxes)
    assert_allclose(np.sort(ours["boxes"], axis=1), np.sort(corners, axis=1), atol=1e-3)


def test_a_detector_of_other_classes_is_refused(checkpoint):
    spec = Detector(weights=checkpoint(small_rt_detr(3), IMAGENET))
    with pytest.raises(UsageError, match="3 classes"):
        create_teacher(spec, SETTINGS).blueprint()


def test_pose(checkpoint, extract, person, tmp_path):
    backbone = transformers.VitPoseBackboneConfig(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, out_indices=[1]
    )
    config = transformers.VitPoseConfig(backbone_config=backbone, num_labels=17)
    spec = Pose(weights=checkpoint(transformers.VitPoseForPoseEstimation(config), IMAGENET))
    extract(DETR)
    features, clip = extract(spec, settings=Settings(threads=1, cache_dir=tmp_path))
    seen = features.observations(clip, spec)
    assert seen["keypoints"].shape == (17, 17, 3)
    assert np.abs(seen["keypoints"][..., :2] - person[seen["tick"], None]).max() < 0.45
    assert features.descriptor(clip, spec).shape == (17, 3, 32, 32)


def test_keypoints_are_placed_in_the_frame():
    box = surroundings(np.array([0.4, 0.3, 0.5, 0.7]), np.zeros((100, 200, 3)), (30, 40))
    assert_allclose(box * (200, 100, 200, 100), [90 - 18.75, 25, 90 + 18.75, 75])
    heatmaps = np.zeros((1, 1, 5, 3))
    heatmaps[0, 0, 1, 2] = 0.8
    assert_allclose(peaks(heatmaps, box[None]), [[[box[2], 0.375, 0.8]]])


def test_a_users_saliency_model(extract, walk, tmp_path):
    darkness = """
        <ir_version: 9, opset_import: ["" : 17]>
        darkness (float[1, 3, 64, 96] picture) => (float[1, 1, 64, 96] map) {
            mean = ReduceMean <axes = [1]> (picture)
            map = Neg (mean)
        }"""
    onnx.save(onnx.parser.parse_model(darkness), tmp_path / "dark.onnx")
    spec = OnnxSaliency(path=tmp_path / "dark.onnx", size_wh=(96, 64))
    features, clip = extract(spec)
    seen = features.observations(clip, spec)
    with open_video(walk) as video:
        greys = [frame.grey((48, 32)) for frame in video.at_ticks(seen["tick"].tolist())]
    assert np.corrcoef(np.ravel(greys), seen["map"].ravel())[0, 1] < -0.9
    assert features.descriptors(clip)["sdf_dark"].shape == (3892,)
    with pytest.raises(UsageError, match=r"dark\.onnx does not take .* \(1, 3, 224, 224\)"):
        extract(OnnxSaliency(path=tmp_path / "dark.onnx"))
