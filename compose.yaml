# cp .env.dist .env, fill it in, then: docker compose up --detach && docker compose logs --follow
services:
  bot:
    build: .
    env_file: .env
    environment:
      # Whatever .env says, state goes to the volume.
      SKILLWING_DATA_DIR: /data
      # Within the container. For a webhook, also publish the port to your HTTPS proxy.
      SKILLWING_WEBHOOK_HOST: 0.0.0.0
    # ports: ["127.0.0.1:8080:8080"]
    volumes: ["data:/data"]
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local # Which rotates, where the default grows without end.

volumes:
  data:
