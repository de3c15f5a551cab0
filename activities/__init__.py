"""The activities: steps, calls and hooks. All of a user's code runs here, and none in a workflow."""
