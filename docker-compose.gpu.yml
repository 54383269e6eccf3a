# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
x-gpus: &gpus
  resources:
    reservations:
      devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

services:
  # One worker spreads its processes over all GPUs, at most four to each.
  worker:
    deploy: *gpus
    environment:
      KINESIGHT_DEVICE: cuda
      KINESIGHT_THREADS: ${KINESIGHT_WORKER_THREADS:-}

  trainer:
    deploy: *gpus
