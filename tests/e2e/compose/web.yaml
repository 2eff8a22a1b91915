services:
  db:
    image: IMAGE
    command: redis-server /etc/db/redis.conf --protected-mode no
    volumes: ["./db:/etc/db:ro"]
    dns: 127.0.0.1
    stop_signal: SIGKILL
    healthcheck: { test: redis-cli ping, interval: 2s }
  web:
    image: IMAGE
    command: sleep 600
    network_mode: none
    stop_signal: SIGKILL
    depends_on: { db: { condition: service_healthy } }
networks:
  default: { name: NETWORK, external: true }
