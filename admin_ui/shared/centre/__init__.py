"""The message centre's pages. Both portals declare the same handlers, each with its own permissions."""
