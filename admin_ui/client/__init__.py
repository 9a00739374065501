"""The client portal's areas."""
