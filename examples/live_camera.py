"""Follow faces from a camera, or from a file in its place: python examples/live_camera.py [VIDEO]

Needs OpenCV (pip install opencv-python). With a camera it shows a window; Escape closes it.
"""

import sys
import time

import cv2
import numpy as np

import facefit

is_live = len(sys.argv) == 1
capture, tracker = cv2.VideoCapture(0 if is_live else sys.argv[1]), facefit.Tracker()
while (frame := capture.read()[1]) is not None:
    seconds = time.monotonic() if is_live else capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
    faces = tracker.update(frame, seconds, bgr=True)
    print(*(f"face {face.id}: {face.pose}" for face in faces))
    if is_live:
        cv2.imshow("facefit", np.asarray(facefit.draw(frame, faces, bgr=True, ids=True))[..., ::-1])
        if cv2.waitKey(1) == 27:
            break
