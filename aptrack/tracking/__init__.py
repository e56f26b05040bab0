"""What is known of one target from frame to frame. Internal; `Tracker` is the interface."""
