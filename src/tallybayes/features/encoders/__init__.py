"""Pretrained sentence encoders: finding their files, running them, and doing so once for each text."""
