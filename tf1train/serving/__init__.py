"""What follows training: reports, predictions and exported models."""
