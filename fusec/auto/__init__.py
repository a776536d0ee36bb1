"""The segmenter and the automatic schedulers. They return steps and nothing else."""
