# Written by `ringwall init --shared`. Commit it, and do not edit it.
# To bring it up to date: ringwall init --shared localhost:5000/example
# `ringwall policy check` compares it with this stamp: cded32bdae6e927e5ba117652b8ebfc0
services:
  wall:
    image: "localhost:5000/example/ringwall-appliance@sha256:3ffac6303772049e9a91ab99ada2f369d5c87282f99dc3098245d271e303503f"
    entrypoint: ["/ringwall/ringwall-proxy", "wall", "--socket", "/run/wall/wall.sock", "--linger"]
    user: "0:0"
    environment:
      http_proxy: ""
      HTTP_PROXY: ""
      https_proxy: ""
      HTTPS_PROXY: ""
      ftp_proxy: ""
      FTP_PROXY: ""
      all_proxy: ""
      ALL_PROXY: ""
      no_proxy: ""
      NO_PROXY: ""
    network_mode: "none"
    hostname: "ringwall"
    extra_hosts: ["ringwall:127.0.0.1"]
    "dns": ["127.0.0.53"]
    dns_search: ["."]
    cap_drop: ["ALL"]
    cap_add: ["NET_ADMIN"]
    security_opt: ["no-new-privileges", "label=disable"]
    read_only: true
    init: false
    "ipc": "private"
    mem_limit: 1073741824
    memswap_limit: 1073741824
    cpu_quota: 102400000
    pids_limit: 1024
    volumes:
      - {"type": "volume", "source": "ringwall-socket", "target": "/run/wall", "read_only": false}
    stop_signal: "SIGTERM"
    restart: "no"
    logging:
      driver: "json-file"
      options:
        "max-size": "10m"
        "max-file": "2"
    labels:
      "ringwall.part": "wall"
  proxy:
    image: "localhost:5000/example/ringwall-appliance@sha256:3ffac6303772049e9a91ab99ada2f369d5c87282f99dc3098245d271e303503f"
    entrypoint: ["/ringwall/ringwall-proxy", "serve", "--socket", "/run/wall/wall.sock", "--policy", "/policy/ringwall.toml", "--state", "/state", "--control", "/run/control/control.sock", "--never", "gateway", "--never", "10.0.2.2", "--never", "192.168.65.2", "--never", "192.168.65.254", "--never", "192.168.5.2", "--never", "192.168.127.254", "--metrics", "127.0.0.1:9464", "--log-format", "text", "--without-runner", "--exit-on-refusal"]
    depends_on:
      prepare:
        condition: "service_completed_successfully"
    user: "65532:65532"
    environment:
      http_proxy: ""
      HTTP_PROXY: ""
      https_proxy: ""
      HTTPS_PROXY: ""
      ftp_proxy: ""
      FTP_PROXY: ""
      all_proxy: ""
      ALL_PROXY: ""
      no_proxy: ""
      NO_PROXY: ""
    extra_hosts: ["host.docker.internal:host-gateway"]
    cap_drop: ["ALL"]
    security_opt: ["no-new-privileges", "label=disable"]
    read_only: true
    init: false
    "ipc": "private"
    mem_limit: 1073741824
    memswap_limit: 1073741824
    cpu_quota: 102400000
    pids_limit: 1024
    volumes:
      - {"type": "volume", "source": "ringwall-socket", "target": "/run/wall", "read_only": true, "volume": {"nocopy": true}}
      - {"type": "volume", "source": "ringwall-policy", "target": "/policy", "read_only": true, "volume": {"nocopy": true}}
      - {"type": "volume", "source": "ringwall-log", "target": "/state", "read_only": false}
    tmpfs: ["/run/control:size=1m,mode=0700,uid=65532,gid=65532"]
    stop_signal: "SIGTERM"
    restart: "on-failure"
    healthcheck:
      test: ["CMD", "/ringwall/ringwall-proxy", "health", "--socket", "/run/control/control.sock"]
      interval: "5s"
      start_period: "5m"
    logging:
      driver: "json-file"
      options:
        "max-size": "10m"
        "max-file": "2"
    labels:
      "ringwall.part": "proxy"
  agent:
    image: "localhost:5000/example/ringwall-shared@sha256:1615ec639d9c3616c1e87822e825d84de3c270eb4ffa2a8dc9cc816143f2e712"
    entrypoint: ["/ringwall/ringwall-init", "wait", "--folder=compose", "--after=prepare", "--after=fetch", "--after=clone"]
    depends_on:
      wall:
        condition: "service_started"
      proxy:
        condition: "service_started"
      prepare:
        condition: "service_completed_successfully"
      fetch:
        condition: "service_completed_successfully"
      clone:
        condition: "service_completed_successfully"
    user: "65532:65532"
    working_dir: "/workspace"
    environment:
      http_proxy: ""
      HTTP_PROXY: ""
      https_proxy: ""
      HTTPS_PROXY: ""
      ftp_proxy: ""
      FTP_PROXY: ""
      all_proxy: ""
      ALL_PROXY: ""
      no_proxy: ""
      NO_PROXY: ""
      AWS_CA_BUNDLE: "/tmp/.ringwall/roots.pem"
      CARGO_HTTP_CAINFO: "/tmp/.ringwall/roots.pem"
      CLAUDE_CODE_SANDBOXED: "1"
      CODEX_CA_CERTIFICATE: "/tmp/.ringwall/extra.pem"
      CURL_CA_BUNDLE: "/tmp/.ringwall/roots.pem"
      DENO_CERT: "/tmp/.ringwall/extra.pem"
      GEMINI_CLI_TRUST_WORKSPACE: "true"
      GIT_CONFIG_PARAMETERS: "'credential.helper=/ringwall/ringwall-init git-login'"
      GIT_CONFIG_SYSTEM: "/etc/gitconfig"
      GIT_SSL_CAINFO: "/tmp/.ringwall/roots.pem"
      GRPC_DEFAULT_SSL_ROOTS_FILE_PATH: "/tmp/.ringwall/roots.pem"
      HOME: "/home/agent"
      "HTTPLIB2_CA_CERTS": "/tmp/.ringwall/roots.pem"
      JAVA_TOOL_OPTIONS: "-Djavax.net.ssl.trustStore=/tmp/.ringwall/roots.jks -Djavax.net.ssl.trustStorePassword=changeit"
      NIX_SSL_CERT_FILE: "/tmp/.ringwall/roots.pem"
      NODE_EXTRA_CA_CERTS: "/tmp/.ringwall/extra.pem"
      PIP_CERT: "/tmp/.ringwall/roots.pem"
      REQUESTS_CA_BUNDLE: "/tmp/.ringwall/roots.pem"
      RINGWALL_COMPOSE: "docker compose"
      RINGWALL_POLICY_FILE: ""
      RINGWALL_REPLACED: "{\"AWS_CA_BUNDLE\":null,\"CARGO_HTTP_CAINFO\":null,\"CODEX_CA_CERTIFICATE\":null,\"CURL_CA_BUNDLE\":null,\"DENO_CERT\":null,\"GIT_CONFIG_PARAMETERS\":null,\"GIT_SSL_CAINFO\":null,\"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH\":null,\"HTTPLIB2_CA_CERTS\":null,\"JAVA_TOOL_OPTIONS\":null,\"NIX_SSL_CERT_FILE\":null,\"NODE_EXTRA_CA_CERTS\":null,\"PIP_CERT\":null,\"REQUESTS_CA_BUNDLE\":null,\"SSL_CERT_FILE\":null}"
      RINGWALL_SERVICE: "agent"
      RINGWALL_WRITABLE: ""
      SSL_CERT_FILE: "/tmp/.ringwall/roots.pem"
      USER: "agent"
    network_mode: "service:wall"
    cap_drop: ["ALL"]
    security_opt: ["no-new-privileges", "label=disable", "seccomp=.ringwall/seccomp.json"]
    read_only: true
    init: false
    "ipc": "private"
    mem_limit: 2147483648
    memswap_limit: 2147483648
    cpu_quota: 200000
    pids_limit: 4096
    shm_size: 1073741824
    volumes:
      - {"type": "volume", "source": "ringwall-home", "target": "/home/agent", "read_only": false}
      - {"type": "volume", "source": "ringwall-workspace", "target": "/workspace", "read_only": false}
      - {"type": "volume", "source": "ringwall-steps", "target": "/steps", "read_only": true, "volume": {"nocopy": true}}
      - {"type": "volume", "source": "ringwall-given", "target": "/ringwall/given", "read_only": true, "volume": {"nocopy": true}}
    tmpfs: ["/tmp:exec,mode=1777", "/var/tmp:exec,mode=1777"]
    stop_signal: "SIGTERM"
    restart: "no"
    healthcheck:
      test: ["CMD", "/ringwall/ringwall-init", "compose", "ready"]
      interval: "5s"
      start_period: "5m"
    logging:
      driver: "json-file"
      options:
        "max-size": "10m"
        "max-file": "2"
    labels:
      "ringwall.part": "agent"
  audit:
    profiles: ["ringwall-tools"]
    image: "localhost:5000/example/ringwall-appliance@sha256:3ffac6303772049e9a91ab99ada2f369d5c87282f99dc3098245d271e303503f"
    entrypoint: ["/ringwall/ringwall-proxy", "compose", "audit", "--state=/logs/state"]
    user: "65532:65532"
    environment:
      http_proxy: ""
      HTTP_PROXY: ""
      https_proxy: ""
      HTTPS_PROXY: ""
      ftp_proxy: ""
      FTP_PROXY: ""
      all_proxy: ""
      ALL_PROXY: ""
      no_proxy: ""
      NO_PROXY: ""
    network_mode: "none"
    cap_drop: ["ALL"]
    security_opt: ["no-new-privileges", "label=disable"]
    read_only: true
    init: false
    "ipc": "private"
    mem_limit: 1073741824
    memswap_limit: 1073741824
    cpu_quota: 102400000
    pids_limit: 1024
    volumes:
      - {"type": "volume", "source": "ringwall-log", "target": "/logs/state", "read_only": true, "volume": {"nocopy": true}}
    stop_signal: "SIGTERM"
    restart: "no"
    logging:
      driver: "json-file"
      options:
        "max-size": "10m"
        "max-file": "2"
    labels:
      "ringwall.part": "audit"
  prepare:
    image: "localhost:5000/example/ringwall-appliance@sha256:3ffac6303772049e9a91ab99ada2f369d5c87282f99dc3098245d271e303503f"
    entrypoint: ["/ringwall/ringwall-proxy", "compose", "committed", "prepare", "--project=./compose", "--digest=9c5b74b09d48dc5f71f407403b2195c4"]
    user: "${RINGWALL_USER:-1000:1000}"
    environment:
      http_proxy: ""
      HTTP_PROXY: ""
      https_proxy: ""
      HTTPS_PROXY: ""
      ftp_proxy: ""
      FTP_PROXY: ""
      all_proxy: ""
      ALL_PROXY: ""
      no_proxy: ""
      NO_PROXY: ""
    network_mode: "none"
    cap_drop: ["ALL"]
    security_opt: ["no-new-privileges", "label=disable"]
    read_only: true
    init: false
    "ipc": "private"
    mem_limit: 1073741824
    memswap_limit: 1073741824
    cpu_quota: 102400000
    pids_limit: 1024
    volumes:
      - {"type": "bind", "source": "./..", "target": "/checkout", "read_only": true, "bind": {"create_host_path": false}}
      - {"type": "volume", "source": "ringwall-policy", "target": "/policy", "read_only": false}
      - {"type": "volume", "source": "ringwall-steps", "target": "/steps", "read_only": false}
    stop_signal: "SIGTERM"
    restart: "no"
    logging:
      driver: "json-file"
      options:
        "max-size": "10m"
        "max-file": "2"
    labels:
      "ringwall.part": "prepare"
  fetch:
    image: "localhost:5000/example/ringwall-shared@sha256:1615ec639d9c3616c1e87822e825d84de3c270eb4ffa2a8dc9cc816143f2e712"
    entrypoint: ["/ringwall/ringwall-init", "compose", "step", "fetch", "--code=121", "--after=prepare", "--tell", "--", "sh", "/ringwall/git/clone.sh", "fetch"]
    depends_on:
      prepare:
        condition: "service_completed_successfully"
    user: "${RINGWALL_USER:-1000:1000}"
    environment:
      http_proxy: ""
      HTTP_PROXY: ""
      https_proxy: ""
      HTTPS_PROXY: ""
      ftp_proxy: ""
      FTP_PROXY: ""
      all_proxy: ""
      ALL_PROXY: ""
      no_proxy: ""
      NO_PROXY: ""
      HOME: "/tmp"
      RINGWALL_COMPOSE: "docker compose"
      RINGWALL_LAND: "docker compose run --rm land"
    network_mode: "none"
    cap_drop: ["ALL"]
    security_opt: ["no-new-privileges", "label=disable"]
    read_only: true
    init: false
    "ipc": "private"
    mem_limit: 2147483648
    memswap_limit: 2147483648
    cpu_quota: 200000
    pids_limit: 4096
    volumes:
      - {"type": "bind", "source": "./..", "target": "/checkout", "read_only": true, "bind": {"create_host_path": false}}
      - {"type": "volume", "source": "ringwall-given", "target": "/ringwall/given", "read_only": false}
      - {"type": "volume", "source": "ringwall-steps", "target": "/steps", "read_only": false}
    tmpfs: ["/tmp:mode=1777"]
    stop_signal: "SIGTERM"
    restart: "no"
    healthcheck:
      test: ["NONE"]
    logging:
      driver: "json-file"
      options:
        "max-size": "10m"
        "max-file": "2"
    labels:
      "ringwall.part": "fetch"
  clone:
    image: "localhost:5000/example/ringwall-shared@sha256:1615ec639d9c3616c1e87822e825d84de3c270eb4ffa2a8dc9cc816143f2e712"
    entrypoint: ["/ringwall/ringwall-init", "compose", "step", "clone", "--code=121", "--after=fetch", "--tell", "--", "/ringwall/ringwall-init", "confine", "--", "sh", "/ringwall/git/clone.sh", "clone"]
    depends_on:
      fetch:
        condition: "service_completed_successfully"
    user: "65532:65532"
    environment:
      http_proxy: ""
      HTTP_PROXY: ""
      https_proxy: ""
      HTTPS_PROXY: ""
      ftp_proxy: ""
      FTP_PROXY: ""
      all_proxy: ""
      ALL_PROXY: ""
      no_proxy: ""
      NO_PROXY: ""
      HOME: "/tmp"
      RINGWALL_AGENT: "docker compose run --rm agent"
      RINGWALL_COMPOSE: "docker compose"
      RINGWALL_WRITABLE: "/ringwall/outbox"
    network_mode: "none"
    cap_drop: ["ALL"]
    security_opt: ["no-new-privileges", "label=disable"]
    read_only: true
    init: false
    "ipc": "private"
    mem_limit: 2147483648
    memswap_limit: 2147483648
    cpu_quota: 200000
    pids_limit: 4096
    volumes:
      - {"type": "volume", "source": "ringwall-workspace", "target": "/workspace", "read_only": false}
      - {"type": "volume", "source": "ringwall-outbox", "target": "/ringwall/outbox", "read_only": false}
      - {"type": "volume", "source": "ringwall-given", "target": "/ringwall/given", "read_only": true, "volume": {"nocopy": true}}
      - {"type": "volume", "source": "ringwall-steps", "target": "/steps", "read_only": false}
    tmpfs: ["/tmp:mode=1777"]
    stop_signal: "SIGTERM"
    restart: "no"
    healthcheck:
      test: ["NONE"]
    logging:
      driver: "json-file"
      options:
        "max-size": "10m"
        "max-file": "2"
    labels:
      "ringwall.part": "clone"
  land:
    profiles: ["ringwall-tools"]
    image: "localhost:5000/example/ringwall-shared@sha256:1615ec639d9c3616c1e87822e825d84de3c270eb4ffa2a8dc9cc816143f2e712"
    entrypoint: ["sh", "/ringwall/git/clone.sh", "land", "prepare fetch clone"]
    depends_on:
      clone:
        condition: "service_completed_successfully"
    user: "${RINGWALL_USER:-1000:1000}"
    environment:
      http_proxy: ""
      HTTP_PROXY: ""
      https_proxy: ""
      HTTPS_PROXY: ""
      ftp_proxy: ""
      FTP_PROXY: ""
      all_proxy: ""
      ALL_PROXY: ""
      no_proxy: ""
      NO_PROXY: ""
      HOME: "/tmp"
    network_mode: "none"
    cap_drop: ["ALL"]
    security_opt: ["no-new-privileges", "label=disable"]
    read_only: true
    init: false
    "ipc": "private"
    mem_limit: 2147483648
    memswap_limit: 2147483648
    cpu_quota: 200000
    pids_limit: 4096
    volumes:
      - {"type": "volume", "source": "ringwall-outbox", "target": "/ringwall/outbox", "read_only": true, "volume": {"nocopy": true}}
      - {"type": "volume", "source": "ringwall-steps", "target": "/steps", "read_only": true, "volume": {"nocopy": true}}
      - {"type": "bind", "source": "./../.git", "target": "/checkout/.git", "read_only": false, "bind": {"create_host_path": false}}
    tmpfs: ["/tmp:mode=1777"]
    stop_signal: "SIGTERM"
    restart: "no"
    healthcheck:
      test: ["NONE"]
    logging:
      driver: "json-file"
      options:
        "max-size": "10m"
        "max-file": "2"
    labels:
      "ringwall.part": "land"
volumes:
  "ringwall-socket":
    labels:
      "ringwall.part": "socket"
  "ringwall-steps":
    labels:
      "ringwall.part": "steps"
  "ringwall-policy": {}
  "ringwall-log": {}
  "ringwall-home": {}
  "ringwall-workspace": {}
  "ringwall-given": {}
  "ringwall-outbox": {}
