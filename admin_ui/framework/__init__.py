"""What turns an area's declarations into pages, JSON, exports and audit rows. It knows no area."""
