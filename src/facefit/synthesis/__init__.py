"""New training faces from old: other head poses, lighting, sharpness and occlusion."""
