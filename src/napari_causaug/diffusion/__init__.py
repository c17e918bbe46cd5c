"""The paper's style generator: base model, DreamBooth, ControlNet and Style Swap."""
