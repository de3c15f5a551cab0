"""Skills for chats that are peers: messages, assigned tasks and agreements."""
