"""DINOv2, whose patch features tell what an object is."""
