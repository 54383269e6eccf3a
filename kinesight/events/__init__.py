"""What watchers leave in the store: events with their pictures and clips, and cameras' health."""
