"""Times MediaPipe FaceMesh on the clips in a .npy file: the one that each line of standard input numbers.

`speed.py` runs this with the Python of an environment that has mediapipe==0.10.21.
"""

import sys
import time

import mediapipe
import numpy as np

clips = np.load(sys.argv[1])
with mediapipe.solutions.face_mesh.FaceMesh(max_num_faces=1) as mesh:
    mesh.process(clips[0, 0])
    for line in sys.stdin:
        frames = clips[int(line)]
        begun = time.process_time()
        found = [mesh.process(frame).multi_face_landmarks for frame in frames]
        assert all(found)
        print(1000 * (time.process_time() - begun) / len(frames), flush=True)
