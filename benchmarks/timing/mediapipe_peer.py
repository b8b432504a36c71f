"""Times MediaPipe FaceMesh, with the Python of an environment that has mediapipe==0.10.21.

Each line of standard input is JSON: a .npy file of pictures, whether they are a video, and the most faces.
"""

import json
import sys
import time

import mediapipe
import numpy as np

for line in sys.stdin:
    path, is_video, most = json.loads(line)
    pictures = np.load(path)
    with mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=not is_video, max_num_faces=most) as mesh:
        mesh.process(pictures[0])
        begun = time.process_time()
        faces = sum(len(mesh.process(picture).multi_face_landmarks or ()) for picture in pictures)
        print(json.dumps([1000 * (time.process_time() - begun) / len(pictures), faces / len(pictures)]), flush=True)
