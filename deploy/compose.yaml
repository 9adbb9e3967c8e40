# A coordinator and any number of agents on one machine:
#   docker compose -f deploy/compose.yaml up --build --scale agent=5
name: grassroots

x-container: &container
  image: grassroots:0.4.0
  pull_policy: never
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  read_only: true
  tmpfs: [/tmp]
  logging:
    driver: local

x-enrolled: &enrolled
  init:
    condition: service_completed_successfully

x-ready: &ready
  test:
    - CMD
    - python
    - -c
    - import urllib.request as u; u.build_opener(u.ProxyHandler({})).open("http://127.0.0.1:7480/readyz")
  interval: 15s
  timeout: 10s
  start_period: 30s

services:
  # Makes the secrets once, and gives the agents a copy of the token alone.
  init:
    <<: *container
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: "no"
    network_mode: none
    entrypoint: [sh, -ec]
    command:
      - |
        grassroots admin init --state /secrets --advertise coordinator:7470
        cp /secrets/token /join/.token
        mv /join/.token /join/token
    volumes:
      - secrets:/secrets
      - join:/join

  coordinator:
    <<: *container
    command: [coordinator]
    depends_on: *enrolled
    environment:
      GRASSROOTS_COMPONENTS: ${GRASSROOTS_COMPONENTS:-2}
      GRASSROOTS_SECRETS: /secrets
      GRASSROOTS_LISTEN: 0.0.0.0:7470
      GRASSROOTS_HTTP: 0.0.0.0:7480
    ports: ["127.0.0.1:7480:7480"]
    volumes:
      - secrets:/secrets:ro
      - coordinator:/state
    healthcheck: *ready
    mem_limit: 512m

  agent:
    <<: *container
    command: [agent]
    depends_on: *enrolled
    environment:
      GRASSROOTS_JOIN: /join/token
      GRASSROOTS_SOURCE: ${GRASSROOTS_SOURCE:-tcp://sensors:5556?socket=pull&connect}
      GRASSROOTS_HTTP: 127.0.0.1:7480
    # A replica is named after its container, and a name is bound to a key. So /state stays in the
    # container itself, where it lasts exactly as long as the name.
    read_only: false
    volumes:
      - join:/join:ro
    healthcheck: *ready
    mem_limit: 256m

  # Made-up rows. Remove this once GRASSROOTS_SOURCE names your own.
  sensors:
    <<: *container
    entrypoint: [python, /opt/grassroots/sensors.py, "tcp://0.0.0.0:5556"]
    depends_on: *enrolled
    mem_limit: 64m

volumes:
  secrets:
  join:
  coordinator:
