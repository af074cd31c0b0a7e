"""Images: listing their files and shards, decoding them, and augmenting batches."""
