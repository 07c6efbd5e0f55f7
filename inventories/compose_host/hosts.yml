---
# One server with two MI50s that runs Ollama, Open WebUI, an exporter, Prometheus and Grafana.
# The run's last line has their addresses and the SSH tunnel that reaches them.
gpu_hosts:
  hosts:
    gpu01.example.org:
  vars:
    gpu_expected_count: 2
    gpu_expected_gfx: gfx906
    ollama_deployment: compose
    ollama_models:
      - llama3.3:70b-instruct-q4_K_M
    ollama_compose_webui_email: admin@example.org
    # Without these, the passwords are generated on the host.
    # ollama_compose_webui_password: "{{ vault_webui_password }}"
    # ollama_compose_grafana_password: "{{ vault_grafana_password }}"
