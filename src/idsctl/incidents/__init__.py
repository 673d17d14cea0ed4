"""From convicted flows to the few incidents that they amount to."""
