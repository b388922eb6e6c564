"""What a generator and a likelihood imply, before any replicate is drawn."""
