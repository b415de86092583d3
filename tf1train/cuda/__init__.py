"""Why TensorFlow cannot use a GPU, and what mends it. Nothing here takes memory on one."""
