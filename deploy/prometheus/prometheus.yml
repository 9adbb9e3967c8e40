# The coordinator serves every agent's figures, so it is the only target that is needed.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: grassroots
    static_configs:
      # The coordinator's --http address.
      - targets: ["127.0.0.1:7480"]
    # Off loopback, copy http-secret from the coordinator's state folder and add:
    # authorization:
    #   credentials_file: http-secret
