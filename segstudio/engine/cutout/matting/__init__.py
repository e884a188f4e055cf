"""Alpha matting: an object with a soft edge, and without the background's colour in its edge pixels."""
