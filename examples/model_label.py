"""Give training footage model-labelled masks, with SAM 2. Needs transformers.

    python model_label.py DATA OUT [--seeds model_label_seeds.json]

Objects that have only a box get a mask. Clips in DATA/unlabelled are first tracked from the seeds: for each clip's
name, boxes in its first frame. OUT is a second folder to train on: `aptrack train DATA OUT`.
"""

import argparse
import json
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm
from transformers import Sam2Config, Sam2Model

from aptrack import Tracker
from aptrack.boxes import Box, iou
from aptrack.crops import crop, warp, window_matrix
from aptrack.training.corpus import Track, read_corpus, read_frame
from aptrack.training.loop import mixed_precision
from aptrack.training.recipe import Recipe

SAM, SIZE = "facebook/sam2.1-hiera-tiny", 256  # one object fills the crop, so a quarter of SAM's side is enough
MIN_SIZE, MIN_AGREEMENT, MIN_QUALITY = 24, 0.68, 0.7  # pixels; IoU with the given box; SAM's own estimate
FRAMES_A_CLIP = 24


def load_sam():
    config = Sam2Config.from_pretrained(SAM)
    config.prompt_encoder_config.image_size = SIZE
    config.vision_config.backbone_feature_sizes = [[SIZE // stride] * 2 for stride in (4, 8, 16)]
    return Sam2Model.from_pretrained(SAM, config=config).eval()


def outline(shot, box):
    """The mask of what is in a box, from X or else from RGB; None if it does not convince."""
    window = Box.around(box.centre, *[1.6 * max(box.w, box.h)] * 2)
    prompt = torch.tensor((np.reshape(box.xyxy, (2, 2)) - window[:2]) * SIZE / window.w).float().view(1, 1, 4)
    for path in filter(None, (shot.x, shot.rgb)) if box.size >= MIN_SIZE else ():
        frame = read_frame(path)
        pixels = (crop(frame, window_matrix(window), SIZE) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        with torch.inference_mode(), mixed_precision(torch.device("cpu")):
            answer = sam(
                torch.tensor(pixels).float().permute(2, 0, 1)[None], input_boxes=prompt, multimask_output=False
            )
        logits, side = answer.pred_masks[0, 0, 0].float().numpy(), max(frame.shape)
        to_logits = window_matrix(Box(0, 0, *logits.shape)) @ np.linalg.inv(window_matrix(window))
        levels = warp((128 + 16 * logits).clip(0, 255).astype(np.uint8), to_logits @ np.diag([side, side, 1]), side)
        mask = np.uint8(levels[: frame.shape[0], : frame.shape[1]] >= 128)
        if answer.iou_scores.item() > MIN_QUALITY and iou(cv2.boundingRect(mask), box) > MIN_AGREEMENT:
            return mask
    return None


def follow(name, shots, box):
    """A track through an unlabelled clip, which ends where the tracker is first unsure."""
    frames = ([path and read_frame(path) for path in (shot.rgb, shot.x)] for shot in shots)
    tracker.init(*next(frames), box)
    boxes = [box]
    for pair in frames:
        if (result := tracker.track(*pair)).score < 0.55:
            break
        boxes.append(result.box)
    return Track(shots[: len(boxes)], np.array(boxes, float), name)


def save(folder, stem, shot, mask):
    (folder / "mask").mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(folder / "mask" / f"{stem}.png"), mask)
    for sensor, path in (("rgb", shot.rgb), ("x", shot.x)):
        if path:
            (folder / sensor).mkdir(exist_ok=True)
            shutil.copyfile(path, folder / sensor / f"{stem}{path.suffix}")


def label_clip(track, folder):
    rows = []
    for index in np.unique(np.linspace(0, len(track.shots) - 1, FRAMES_A_CLIP).astype(int)):
        if (mask := outline(track.shots[index], Box(*track.boxes[index]))) is not None:
            save(folder, index, track.shots[index], mask)
            rows.append(cv2.boundingRect(mask))
    if rows:
        np.savetxt(folder / "groundtruth.txt", rows, "%d", ",")


def label_still(shot, tracks, folder):
    masks = [mask for track in tracks if (mask := outline(shot, Box(*track.boxes[0]))) is not None]
    if masks:
        save(folder, (shot.rgb or shot.x).stem, shot, np.max([n * mask for n, mask in enumerate(masks, 1)], axis=0))


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data")
parser.add_argument("out", type=Path)
parser.add_argument("--seeds", type=Path)
arguments = parser.parse_args()
seeds = json.loads(arguments.seeds.read_bytes()) if arguments.seeds else {}
arguments.out.mkdir(parents=True)
sam, tracker = load_sam(), Tracker(device="cpu")

with tempfile.TemporaryDirectory() as scratch:
    corpus = read_corpus([arguments.data], Recipe.load("default"), Path(scratch))
    clips = [follow(name, corpus.unlabelled[name], box) for name, boxes in seeds.items() for box in boxes]
    clips += [track for track in corpus.clips if not (track.shots[0].mask or track.loose)]
    for number, track in enumerate(tqdm(clips, "clips")):
        label_clip(track, arguments.out / "clips" / f"{track.group}-{number}")
    stills = defaultdict(list)
    for track in corpus.stills:
        if not track.shots[0].mask:
            stills[track.shots[0]].append(track)
    for shot, tracks in tqdm(stills.items(), "stills"):
        label_still(shot, tracks, arguments.out / "stills" / tracks[0].group.partition("/")[0])
