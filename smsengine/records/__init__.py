"""Lists over the facts: messages, packets, money and deliveries. They are unmasked."""
