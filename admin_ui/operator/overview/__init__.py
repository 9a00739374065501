"""How the platform is doing: the dashboard, the monitor, alerts and statistics."""
