"""Following faces through video: starts, search, identity, smoothing and adaptation."""
