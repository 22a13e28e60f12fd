# docker compose up          one server on the first GPU
# docker compose up cpu      one server without a GPU
# docker compose up proxy    two servers, one a GPU, behind nginx, which share their jobs through Valkey
name: pdvision

x-server: &server
  image: pdvision:gpu
  build: { context: ., dockerfile: docker/Dockerfile }
  environment: &settings
    PDVISION_DEVICE: cuda
    PDVISION_API_KEYS: ${PDVISION_API_KEYS:-}
    PDVISION_CORS_ORIGINS: ${PDVISION_CORS_ORIGINS:-}
    PDVISION_MEMORY: ${PDVISION_MEMORY:-}
    PDVISION_GPU_MEMORY: ${PDVISION_GPU_MEMORY:-}
    PDVISION_MAX_QUEUE: ${PDVISION_MAX_QUEUE:-}
    PDVISION_TIME_LIMIT: ${PDVISION_TIME_LIMIT:-}
  read_only: true
  tmpfs: [/tmp]
  volumes: ["kernels:/tmp/kernels"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  stop_grace_period: 5m  # Past the server's own grace.

x-replica: &replica
  <<: *server
  profiles: [replicas]
  environment:
    <<: *settings
    PDVISION_QUEUE_URL: redis://:${PDVISION_VALKEY_PASSWORD:-}@valkey:6379
  networks: [default, jobs]
  depends_on: [valkey]

x-ports: &ports ["${PDVISION_PUBLISH:-127.0.0.1:8000}:8000"]

x-first-gpu: &first-gpu
  resources:
    reservations:
      devices: [{ driver: nvidia, device_ids: ["0"], capabilities: [gpu] }]

services:
  gpu:
    <<: *server
    ports: *ports
    deploy: *first-gpu

  cpu:
    <<: *server
    profiles: [cpu]
    image: pdvision:cpu
    build: { context: ., dockerfile: docker/Dockerfile, args: { FLAVOUR: cpu } }
    environment: { <<: *settings, PDVISION_DEVICE: cpu }
    ports: *ports

  proxy:
    profiles: [replicas]
    image: nginx:1.28-alpine
    command: [nginx, -c, /etc/pdvision/nginx.conf, -e, stderr]
    # Bodies of up to 2 GiB are spooled to /tmp, so it is on disk.
    volumes: ["./docker/nginx.conf:/etc/pdvision/nginx.conf:ro", "spool:/tmp"]
    user: "101:101"
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
    stop_grace_period: 5m
    ports: *ports
    depends_on: [replica-0, replica-1]

  replica-0:
    <<: *replica
    image: pdvision:gpu-0
    deploy: *first-gpu

  replica-1:
    <<: *replica
    image: pdvision:gpu-1
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, device_ids: ["${PDVISION_SECOND_GPU:-1}"], capabilities: [gpu] }]

  valkey:
    profiles: [replicas]
    image: valkey/valkey:9
    command: [valkey-server, /etc/pdvision/valkey.conf, --dir, /data, --requirepass, "${PDVISION_VALKEY_PASSWORD:-}"]
    volumes: ["./docker/kubernetes/valkey.conf:/etc/pdvision/valkey.conf:ro", "jobs:/data"]
    networks: [jobs]
    user: "999:999"
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

networks:
  jobs: { internal: true }  # Valkey publishes no port, and only the replicas are on this network.

volumes:
  jobs:
  kernels:
  spool:
