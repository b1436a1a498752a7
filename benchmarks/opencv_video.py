"""The peer: an OpenCV 4 detection loop. Usage: opencv_video.py CFG WEIGHTS CLIP FRAMES [OUT]"""

import json
import sys

import cv2
from peer_detect import detect, draw, opencv

peer, capture = opencv(*sys.argv[1:3]), cv2.VideoCapture(sys.argv[3])
writer = None
for index in range(int(sys.argv[4])):
    more, bgr = capture.read()
    if not more:
        break
    found = detect(peer, bgr)
    print(
        json.dumps(
            {"frame": index, "time": capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, "detections": found}
        )
    )
    if sys.argv[5:]:
        # OpenCV's wheels cannot write H.264, so this is MPEG-4 Part 2.
        codec, size = cv2.VideoWriter.fourcc(*"mp4v"), (bgr.shape[1], bgr.shape[0])
        writer = writer or cv2.VideoWriter(sys.argv[5], codec, capture.get(cv2.CAP_PROP_FPS), size)
        writer.write(draw(bgr, found))
if writer:
    writer.release()
