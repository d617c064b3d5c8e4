services:
  modelmath:
    build: .
    init: true
    restart: unless-stopped
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      # Left empty, the service makes a key, keeps it on the volume and prints it: docker compose logs
      MODELMATH_API_KEY: ${MODELMATH_API_KEY:-}
    volumes:
      - data:/data

volumes:
  data:
