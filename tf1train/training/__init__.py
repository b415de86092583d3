"""The one training loop, the one evaluation pass, and their front ends."""
