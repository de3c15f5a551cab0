"""The `Chat` workflow and the small workflows of its jobs. None of them runs a user's code."""
