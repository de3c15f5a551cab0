"""The SQL store: transcripts, outcomes, events and all other content. History holds only references to it."""
