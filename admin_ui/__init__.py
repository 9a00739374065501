"""The portals: thin views over the features. docs/extending-the-portal.md says how to add to them."""
