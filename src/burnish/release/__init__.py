"""The prompt registry, and how a candidate goes live: at once, by approval, or through a canary."""
