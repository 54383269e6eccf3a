"""Jobs as the store records them, and the attempts that workers make at them."""
