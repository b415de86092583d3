"""One module for each way that data lies on disk. None of them needs TensorFlow."""
