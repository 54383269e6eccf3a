"""The server that runs exported networks on a GPU. `kinesight.inference.gpu` is its client."""
