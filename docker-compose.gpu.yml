# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
x-gpus: &gpus
  resources:
    reservations:
      devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

services:
  # One worker has a process for each core, and they share all the GPUs.
  worker:
    deploy: *gpus
    environment:
      KINESIGHT_DEVICE: cuda
      KINESIGHT_THREADS: ${KINESIGHT_WORKER_THREADS:-}

  trainer:
    deploy: *gpus
