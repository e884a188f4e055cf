"""The open project and its list of images, which both workspaces share."""
