---
gpu_hosts:
  hosts:
    desk.example.net:
  vars:
    ansible_user: admin
    # An RX 6700 XT. The gate sets its override and leaves the iGPU out.
    gpu_expected_gfx: gfx1031
    gpu_users: [admin]
    ollama_keep_alive: 30m
