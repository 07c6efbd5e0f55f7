---
# MI50 servers that people reach through the gateway, and one server with Open WebUI, Prometheus and Grafana for all.
# Define the vault_ variables in a file that Ansible Vault has encrypted, and put the certificates in tls/.
gpu_hosts:
  hosts:
    gpu[01:04].example.net:
  vars:
    gpu_expected_count: 2
    gpu_expected_gfx: gfx906
    ollama_models:
      - llama3.3:70b-instruct-q4_K_M
    monitoring_listen_address: 0.0.0.0
    gateway_tokens:
      - {name: webui, token: "{{ vault_webui_token }}"}
      - {name: alice, token: "{{ vault_alice_token }}"}
      - {name: ops, token: "{{ vault_ops_token }}", admin: true}
    gateway_tls_certificate: "{{ lookup('file', inventory_dir ~ '/tls/' ~ inventory_hostname ~ '.crt') }}"
    gateway_tls_key: "{{ lookup('file', inventory_dir ~ '/tls/' ~ inventory_hostname ~ '.key') }}"
    gateway_tls_ca: "{{ lookup('file', inventory_dir ~ '/tls/ca.crt') }}"

webui_servers:
  hosts:
    hub.example.net:

monitoring_servers:
  hosts:
    hub.example.net:
