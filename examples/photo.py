"""Print each face's pose, and save a drawing: python examples/photo.py PHOTO DRAWING"""

import sys

import facefit

photo, drawing = sys.argv[1:]
faces = facefit.Analyzer()(photo)
for face in faces:
    print(f"face {face.id}: yaw {face.pose.yaw:.0f} degrees, left eye at {face.group('left_eye').mean(0).round()}")
facefit.draw(photo, faces).save(drawing)
