"""What the decoder and the schemes compute with: positions, attention and convolutions."""
