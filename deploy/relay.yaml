# Adds a relay to compose.yaml, and opens it and the coordinator to devices that can only dial out:
#   PUBLIC_HOST=fleet.example.org docker compose -f compose.yaml -f relay.yaml up --detach coordinator relay
services:
  coordinator:
    ports: ["7470:7470"]

  # An agent without a source.
  relay:
    image: grassroots:0.4.0
    pull_policy: never
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    read_only: true
    tmpfs: [/tmp]
    logging:
      driver: local
    command: [agent]
    depends_on:
      init:
        condition: service_completed_successfully
    environment:
      GRASSROOTS_NAME: relay
      GRASSROOTS_JOIN: /join/token
      GRASSROOTS_LISTEN: 0.0.0.0:7471
      GRASSROOTS_ADVERTISE: ${PUBLIC_HOST:?set it to the name that devices dial}:7471
    ports: ["7471:7471"]
    volumes:
      - join:/join:ro
      - relay:/state
    mem_limit: 512m

volumes:
  relay:
