"""The web page, and the routes for searching and looking at clips."""
