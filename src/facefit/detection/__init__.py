"""The face detector: a sliding proposal network, and a closer look at what it proposes."""
