"""Models as bytes: the container, the header, and the versions that older releases wrote."""
