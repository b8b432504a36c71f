"""Count each person's blinks: python examples/video.py VIDEO"""

import sys
from collections import Counter

import facefit

blinks, shut = Counter(), set()
for frame in facefit.track(sys.argv[1]):
    for face in frame.faces:
        blinks[face.id] += bool(face.blink and face.id not in shut)
    shut = {face.id for face in frame.faces if face.blink}
for face_id, count in blinks.items():
    print(f"face {face_id}: {count} blinks")
