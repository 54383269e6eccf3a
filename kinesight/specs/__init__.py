"""Settings that decide what is extracted from a video, and so the key that it is stored under."""
