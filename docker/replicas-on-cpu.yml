# The two replicas on a host without GPUs:
# docker compose -f docker-compose.yml -f docker/replicas-on-cpu.yml up proxy
x-on-cpu: &on-cpu
  build: { args: { FLAVOUR: cpu } }
  environment: { PDVISION_DEVICE: cpu }

services:
  replica-0:
    <<: *on-cpu
    image: pdvision:cpu-0
    deploy: !reset null

  replica-1:
    <<: *on-cpu
    image: pdvision:cpu-1
    deploy: !reset null
