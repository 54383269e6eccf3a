"""The two ways in which `extract_clips` gets its work done."""
