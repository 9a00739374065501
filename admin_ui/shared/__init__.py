"""What both portals have: the login, the bell, and the shapes and handlers of pages that each of them shows."""
