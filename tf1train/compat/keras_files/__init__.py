"""Reads the `.h5` file of a Keras 2 model as a stored graph. Nothing in it is run as Python."""
