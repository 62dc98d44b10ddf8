# The demo's traffic:  docker compose -f deploy/compose/compose.yaml up
# A real server:       TOKENPACE_UPSTREAM=http://host.docker.internal:8000 docker compose -f ... up
name: tokenpace

services:
  tokenpace:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    # `serve --upstream=URL` if the variable is set, and `demo` if not.
    command: ${TOKENPACE_UPSTREAM:+serve --upstream=}${TOKENPACE_UPSTREAM:-demo}
    environment:
      TOKENPACE_STATE_DIR: /var/lib/tokenpace
      TOKENPACE_INJECT_USAGE: "true"
      # For `docker compose logs --no-log-prefix tokenpace | tokenpace report -`.
      TOKENPACE_REQUEST_LOG: "-"
      TOKENPACE_LOG_FORMAT: json
      GOMEMLIMIT: 204MiB
    mem_limit: 256m
    # This driver rotates its files.
    logging: {driver: local}
    ports:
      - 127.0.0.1:8480:8480
      - 127.0.0.1:9480:9480
    extra_hosts:
      - host.docker.internal:host-gateway
    volumes:
      - baselines:/var/lib/tokenpace
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than --shutdown.timeout, so that streams can finish.
    stop_grace_period: 315s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ../prometheus/rules.yaml:/etc/prometheus/rules.yaml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yaml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports:
      - 127.0.0.1:9093:9093
    volumes:
      - ../alertmanager/alertmanager.yaml:/etc/alertmanager/alertmanager.yaml:ro
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tokenpace-overview.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ../../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../../grafana/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped

volumes:
  baselines:
  prometheus:
