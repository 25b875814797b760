"""The whole install as one graph, which Pulumi's resources and every report read."""
