"""What was sent and received: messages, tasks, notifications, deliveries and uplinks."""
