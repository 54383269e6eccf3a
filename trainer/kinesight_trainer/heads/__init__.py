"""The networks that turn features into class scores."""
