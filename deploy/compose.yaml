# One daemon for this host: docker compose -f deploy/compose.yaml up
name: tilesmith
services:
  tilesmithd:
    image: tilesmith:0.1.0
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # Plaintext, so the ports are published on the host's loopback only.
    command: [--plaintext, "--metrics_listen=0.0.0.0:9464"]
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:9464:9464
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 640m
    stop_grace_period: 30s
    restart: unless-stopped
