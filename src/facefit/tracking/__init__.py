"""The parts of a tracker: association, identity, start strategies, smoothing and adaptation."""
