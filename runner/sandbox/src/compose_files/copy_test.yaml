x-shared: &shared
  SHARED: "yes"
  PORT: 1
services:
  db:
    image: postgres:${VERSION:-17}
    command: postgres -c 'search_path=$$user, public'
    privileged: true
    pid: host
    network_mode: host
    cap_add: [SYS_ADMIN]
    devices: [/dev/sda]
    ports: ["5432:5432"]
    environment:
      <<: *shared
      PORT: 5432
      POSTGRES_PASSWORD: ${PASSWORD:?needed}
      HOME:
    volumes:
      - data:/var/lib/postgresql/data
      - /cache
      - ./db/init:/docker-entrypoint-initdb.d
      - /var/run/docker.sock:/var/run/docker.sock
      - ~/.ssh:/keys
      - ./../outside:/outside
      - { type: bind, source: /, target: /host }
