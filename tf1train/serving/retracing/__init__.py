"""Builds a frozen graph anew, in the form that the converters take.

They lack TensorFlow 1's loops, its conditions, its lists of tensors and some of its ops.
"""
