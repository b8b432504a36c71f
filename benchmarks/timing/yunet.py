"""YuNet, through OpenCV's public calls, on one thread."""

import cv2
import numpy as np
from common import MORE


class YuNet:
    USUAL_SCORE = 0.7

    def __init__(self, size, least_score=USUAL_SCORE):
        cv2.setNumThreads(1)
        self._detector = cv2.FaceDetectorYN.create(str(MORE / f"peers/yunet_{size}.onnx"), "", (320, 320), least_score)

    def detect(self, bgr):
        self._detector.setInputSize(bgr.shape[1::-1])
        return self._detector.detect(bgr)[1]

    def __call__(self, rgb):
        """(N, 5): x0, y0, x1, y1 and the score."""
        found = self.detect(np.ascontiguousarray(rgb[..., ::-1]))
        found = np.empty((0, 15)) if found is None else found.astype(np.float64)
        return np.column_stack([found[:, :2], found[:, :2] + found[:, 2:4], found[:, -1]])
