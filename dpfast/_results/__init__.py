"""What a fitted mixture can say: its clustering, densities and predictions, for any family."""
