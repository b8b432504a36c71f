"""Follow faces in raw gray frames on standard input.

ffmpeg -i clip.mp4 -f rawvideo -pix_fmt gray - | python examples/pipe.py WIDTH HEIGHT FPS
"""

import sys

import numpy as np

import facefit

width, height, rate = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
tracker, index = facefit.Tracker(), 0
while len(pixels := sys.stdin.buffer.read(width * height)) == width * height:
    for face in tracker.update(np.frombuffer(pixels, np.uint8).reshape(height, width), index / rate):
        print(f"frame {index}, face {face.id}: mouth open {face.openness.mouth:.2f}")
    index += 1
