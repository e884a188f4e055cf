"""Training the network of the `nuclei` method. These modules do not import segstudio, so they run on any GPU host."""
