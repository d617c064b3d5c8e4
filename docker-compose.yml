# Each of these serves http://127.0.0.1:8000. docs/operations.md has the details.
#   docker compose up                      one container, on the CPU
#   docker compose --profile gpu up        one container, with this machine's GPUs
#   docker compose --profile cluster up    two replicas on PostgreSQL, Ray and S3; --profile cluster-gpu adds GPUs
name: modelmath

x-cpu: &cpu
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 40s # running jobs save a checkpoint first
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-cuda: &cuda
  build:
    context: .
    args:
      TORCH_INDEX_URL: https://pypi.org/simple
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

x-alone: &alone
  <<: *cpu
  ports: ["127.0.0.1:8000:8000"]
  env_file: [{path: .env, required: false}] # any setting
  environment:
    # Left empty, the service makes a key, keeps it on the volume and prints it: docker compose logs
    MODELMATH_API_KEY: ${MODELMATH_API_KEY:-}
  volumes: ["data:/data"]

x-in-cluster: &in-cluster
  profiles: [cluster, cluster-gpu]
  networks: [cluster]
  restart: unless-stopped

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: modelmath
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:-}

x-cluster-settings: &cluster-settings
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_EC2_METADATA_DISABLED: "true"
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:-}
  RAY_USAGE_STATS_ENABLED: "0"

x-ray-node: &ray-node
  <<: [*in-cluster, *cpu]
  environment: *cluster-settings
  shm_size: 512mb
  # With this file, Ray doesn't ask the clouds' metadata addresses where it is running.
  configs: [{source: empty, target: /home/modelmath/ray_bootstrap_config.yaml}]

x-ray-worker: &ray-worker
  <<: *ray-node
  command: ray start --block --address ray-head:6379 --object-store-memory 200000000
  healthcheck: {disable: true}
  depends_on:
    ray-head: {condition: service_healthy}

services:
  modelmath:
    <<: *alone
    profiles: ["", cpu] # the empty one is active when no other is

  modelmath-gpu:
    <<: [*cuda, *alone]
    profiles: [gpu]

  # The cluster has no default secrets, and starts only once it has all four.
  secrets:
    <<: [*in-cluster, *cpu]
    restart: "no"
    environment:
      - MODELMATH_API_KEY
      - POSTGRES_PASSWORD
      - RAY_AUTH_TOKEN
      - S3_SECRET_KEY
    command:
      - sh
      - -c
      - for name in MODELMATH_API_KEY POSTGRES_PASSWORD RAY_AUTH_TOKEN S3_SECRET_KEY;
        do [ -n "$$(printenv $$name)" ] || { echo "Set $$name in .env; see docs/operations.md"; exit 1; }; done

  postgres:
    <<: *in-cluster
    image: postgres:15
    environment:
      POSTGRES_USER: modelmath
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: {test: pg_isready --host 127.0.0.1 --username modelmath, interval: 5s, retries: 12}
    depends_on: &has-secrets
      secrets: {condition: service_completed_successfully}

  s3:
    <<: *in-cluster
    image: chrislusf/seaweedfs:4.18
    # Only the S3 gateway asks for keys, so the rest stays on the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *s3-keys
    volumes: ["s3:/data"]
    healthcheck: {test: "wget -q -O /dev/null http://127.0.0.1:8333/status", interval: 5s, retries: 12}
    depends_on: *has-secrets

  bucket:
    <<: [*in-cluster, *cpu]
    restart: "no"
    environment: *cluster-settings
    command: [python3, -c, "import s3fs; s3fs.S3FileSystem().makedirs('modelmath', exist_ok=True)"]
    depends_on:
      s3: {condition: service_healthy}

  ray-head:
    <<: *ray-node
    command: ray start --block --head --num-cpus 0 --include-dashboard false --object-store-memory 200000000
    healthcheck:
      test: [CMD, python3, -c, "import socket; socket.create_connection(('ray-head', 6379))"]
      interval: 5s
      retries: 12
    depends_on: *has-secrets

  ray-worker:
    <<: *ray-worker

  ray-gpu-worker:
    <<: [*cuda, *ray-worker]
    profiles: [cluster-gpu]

  api:
    <<: *ray-node
    deploy: {replicas: 2}
    # A program reaches Ray through a node on its own machine. This one takes no jobs.
    command:
      - sh
      - -c
      - ray start --address ray-head:6379 --num-cpus 0 --object-store-memory 200000000
        && exec modelmath serve --host 0.0.0.0
    env_file: [{path: .env, required: false}]
    environment:
      <<: *cluster-settings
      MODELMATH_API_KEY: ${MODELMATH_API_KEY:-}
      MODELMATH_DATABASE_URL: postgresql://modelmath:${POSTGRES_PASSWORD:-}@postgres/modelmath
      MODELMATH_STORAGE_URL: s3://modelmath
      MODELMATH_EXECUTOR: ray
      MODELMATH_RAY_ADDRESS: ray-head:6379
      FORWARDED_ALLOW_IPS: "*" # only the proxy can reach a replica from outside
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
      ray-head: {condition: service_healthy}

  proxy:
    <<: *in-cluster
    image: nginx:1.28-alpine
    networks: [cluster, default]
    ports: ["127.0.0.1:8000:8000"]
    configs: [{source: nginx, target: /etc/nginx/conf.d/default.conf}]
    depends_on:
      api: {condition: service_healthy, restart: true}

configs:
  empty: {content: "{}"}
  nginx: {file: docs/nginx.conf}

networks:
  cluster: {internal: true} # no way in or out but the proxy

volumes:
  data:
  postgres:
  s3:
