"""Segment Anything on onnxruntime. `training/sam` exports its graphs."""
