"""The plan in other forms, for other tools to use, and the fleet's alerts and dashboard."""
