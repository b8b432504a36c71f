"""Finding faces: the protocol, our own detector, and the rules of overlap."""
