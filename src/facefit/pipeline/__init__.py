"""`Analyzer` and `Tracker`: detect, align, verify, solve the pose, estimate."""
