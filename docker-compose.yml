# The three secrets have no defaults. To make them:
#   for name in API_KEY REDIS_PASSWORD S3_SECRET; do
#     echo "KINESIGHT_$name=$(openssl rand -hex 24)"; done > .env
name: kinesight

x-store: &store
  KINESIGHT_STORE_URL: s3://kinesight
  KINESIGHT_PRESET: ${KINESIGHT_PRESET:-}
  KINESIGHT_MAX_VIDEO_SECONDS: ${KINESIGHT_MAX_VIDEO_SECONDS:-}
  KINESIGHT_MAX_FRAME_PIXELS: ${KINESIGHT_MAX_FRAME_PIXELS:-}
  AWS_ENDPOINT_URL: http://storage:8333
  AWS_ACCESS_KEY_ID: kinesight
  AWS_SECRET_ACCESS_KEY: ${KINESIGHT_S3_SECRET:?set it in .env, as the top of docker-compose.yml shows}

x-queue: &queue
  KINESIGHT_BROKER_URL: redis://:${KINESIGHT_REDIS_PASSWORD:?set it in .env, as the top of docker-compose.yml shows}@redis:6379/0

x-front-end: &front-end
  KINESIGHT_API_KEY: ${KINESIGHT_API_KEY:?set it in .env, as the top of docker-compose.yml shows}
  KINESIGHT_PREDICT_KEY: ${KINESIGHT_PREDICT_KEY:-}
  KINESIGHT_MAX_UPLOAD_BYTES: ${KINESIGHT_MAX_UPLOAD_BYTES:-}

x-kinesight: &kinesight
  build: {context: ., target: full}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 90s
  volumes: ["model-cache:/cache"]
  depends_on:
    storage: {condition: service_healthy}
    redis: {condition: service_healthy}

x-health: &health
  interval: 10s
  timeout: 10s
  start_period: 10m

services:
  api:
    <<: *kinesight
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: [*store, *queue, *front-end]
    ports: ["${KINESIGHT_PUBLISH_ON:-127.0.0.1}:8000:8000"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  predictor:
    <<: *kinesight
    build: {context: ., target: predictor}
    command: [predictor, --host, 0.0.0.0, --port, "8001"]
    environment:
      <<: [*store, *queue, *front-end]
    ports: ["${KINESIGHT_PUBLISH_ON:-127.0.0.1}:${KINESIGHT_PREDICTOR_PORTS:-8001}:8001"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8001/readyz')"]

  # One core each: `docker compose up --scale worker=4`.
  worker:
    <<: *kinesight
    command: [worker]
    environment:
      <<: [*store, *queue]
      KINESIGHT_THREADS: ${KINESIGHT_WORKER_THREADS:-1}
    healthcheck:
      <<: *health
      interval: 2m
      timeout: 30s
      test: [CMD, kinesight, worker, --check]

  # Takes the jobs that train and compare models. It also runs any command against the store:
  # `docker compose run --rm trainer train NAME`.
  trainer:
    <<: *kinesight
    command: [worker, --training]
    environment:
      <<: [*store, *queue]
    shm_size: 1gb
    healthcheck:
      <<: *health
      interval: 2m
      timeout: 30s
      test: [CMD, kinesight, worker, --training, --check]

  # Watches ./cameras.toml with the live model: `docker compose up --scale watcher=1`. Several
  # divide the cameras. Variables that the file names, such as passwords, go in ./cameras.env.
  watcher:
    <<: *kinesight
    build: {context: ., target: predictor}
    command: [watch, cameras.toml]
    deploy:
      replicas: ${KINESIGHT_WATCHERS:-0}
    env_file:
      - {path: cameras.env, required: false}
    environment:
      <<: *store
      KINESIGHT_WEBHOOK_SECRET: ${KINESIGHT_WEBHOOK_SECRET:-}
    volumes:
      - model-cache:/cache
      - watcher-state:/state
      - type: bind
        source: ./cameras.toml
        target: /home/kinesight/cameras.toml
        read_only: true
        bind: {create_host_path: false}
    depends_on:
      storage: {condition: service_healthy}

  redis:
    image: redis:7.4.6-alpine
    restart: unless-stopped
    command:
      - redis-server
      - --dir
      - /data
      - --port
      - "6379"
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${KINESIGHT_REDIS_PASSWORD:?}
    environment:
      REDISCLI_AUTH: ${KINESIGHT_REDIS_PASSWORD:?}
    volumes: ["redis:/data"]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  # Only S3 checks credentials, so the master, volume and filer stay on the container's loopback.
  storage:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    stop_grace_period: 60s
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -volume.preStopSeconds=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
      - -s3.iam=false
    environment:
      AWS_ACCESS_KEY_ID: kinesight
      AWS_SECRET_ACCESS_KEY: ${KINESIGHT_S3_SECRET:?}
    volumes: ["storage:/data"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

volumes:
  model-cache:
  watcher-state:
  redis:
  storage:
