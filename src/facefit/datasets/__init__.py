"""Labelled faces and other tools' predictions."""
