"""The installation itself: users, logs, nodes, stored files and retention."""
