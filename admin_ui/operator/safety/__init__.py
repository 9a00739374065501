"""What may not be sent, and to whom."""
