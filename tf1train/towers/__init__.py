"""One model on several devices. Nothing here knows about images."""
