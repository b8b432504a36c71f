"""What is read from a fitted face. A new estimator is a file with an `Estimator`, and a line in `ESTIMATORS`."""

ESTIMATORS = {
    "openness": "facefit.estimators.openness:OpennessEstimator",
    "blink": "facefit.estimators.blinks:BlinkEstimator",
    "gaze": "facefit.estimators.gaze:GazeEstimator",
    "expression": "facefit.estimators.expression:ExpressionEstimator",
    "quality": "facefit.estimators.quality:QualityEstimator",
}
"""They run in this order, so each can read the outputs of those above it. Their columns follow it too."""
ALWAYS = ("openness", "blink")
