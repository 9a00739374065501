"""Filing: the pool, its batches, and each subject's standing with each channel."""
