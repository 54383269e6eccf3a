"""The HTTP API, the predictor endpoint and the web page."""
