import subprocess
import sys

import cv2
import numpy as np

from aptrack.boxes import iou

# A network that trains in milliseconds: two of DINOv2's blocks on small crops.
TINY = [
    f"--set={setting}"
    for setting in (
        "model.depth=2",
        "model.solo_blocks=1",
        "model.ami_after=[2]",
        "model.search_size=56",
        "model.template_size=28",
        "model.head_width=32",
        "lora_rank=16",
        "pairs=2",
        "singles=2",
        "warmup_steps=1",
    )
]


def follow(tracker, frames, box):
    """The results for every frame after the first."""
    frames = iter(frames)
    tracker.init(*next(frames), box)
    return [tracker.track(*pair) for pair in frames]


def boxes_of(results):
    return np.array([result.box for result in results])


def overlaps(results, scene):
    return iou(boxes_of(results), [scene.box(index + 1) for index in range(len(results))])


def command(*arguments, processes=1):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={processes}",
    ]
    return [sys.executable, *(launcher if processes > 1 else []), *map(str, arguments)]


def run_python(*arguments, processes=1, **options):
    done = subprocess.run(command(*arguments, processes=processes), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def write_images(folder, images, pattern="{}.png", start=0):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images, start):
        path = folder / pattern.format(index)
        cv2.imencode(path.suffix.lower(), image[..., ::-1] if image.ndim == 3 else image)[1].tofile(path)
    return folder


def write_video(path, images, fourcc="FFV1"):
    depth = cv2.CV_16U if images[0].dtype == np.uint16 else cv2.CV_8U
    settings = [cv2.VIDEOWRITER_PROP_DEPTH, depth, cv2.VIDEOWRITER_PROP_IS_COLOR, int(images[0].ndim == 3)]
    size = images[0].shape[1::-1]
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*fourcc), 25, size, settings)
    for image in images:
        writer.write(np.ascontiguousarray(image[..., ::-1]) if image.ndim == 3 else image)
    writer.release()
    return path


def write_sequence(folder, layout, frames, boxes):
    """One sequence as `layout` unpacks. A NaN box is an absent target."""
    rgb, x = zip(*frames, strict=True)
    boxes = np.array(boxes, float)
    zeroed, corners = np.nan_to_num(boxes), np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    anchors = np.zeros(len(boxes))
    anchors[[0, len(boxes) // 2, -1]] = 1, 1, -1
    rgb_names, x_names, labels = {
        "clips": ("rgb/{}.png", "x/{}.png", {"groundtruth.txt": boxes}),
        "lasher": ("visible/v{:03}.jpg", "infrared/i{:03}.jpg", dict.fromkeys(["init.txt", "visible.txt"], zeroed)),
        "rgbt234": ("visible/{:05}v.jpg", "infrared/{:05}i.jpg", {"visible.txt": zeroed, "infrared.txt": zeroed + 1}),
        "gtot": ("v/{:05}v.png", "i/{:05}i.bmp", {"groundTruth_v.txt": corners, "groundTruth_i.txt": corners + 1}),
        "visevent": (
            "vis_imgs/frame{:04}.bmp",
            "event_imgs/frame{:04}.bmp",
            {"groundtruth.txt": zeroed, "absent_label.txt": np.isfinite(boxes[:, 0])},
        ),
        "depthtrack": ("color/{:08}.jpg", "depth/{:08}.png", {"groundtruth.txt": boxes}),
        "vot-rgbd2022": ("color/{:08}.jpg", "depth/{:08}.png", {"groundtruth.txt": boxes, "anchor.value": anchors}),
    }[layout]
    for names, images in ((rgb_names, rgb), (x_names, x)):
        write_images(folder / names.split("/")[0], images, names.split("/")[1], start=1)
    for name, rows in labels.items():
        np.savetxt(folder / name, rows, "%g", " " if layout == "gtot" else ",")
    if layout == "vot-rgbd2022":
        (folder / "sequence").write_text("channels.color=color/%08d.jpg\nchannels.depth=depth/%08d.png\nfps=30\n")
    return folder
