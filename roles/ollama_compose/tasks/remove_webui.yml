---
- name: Remove the central Open WebUI, and keep its chats
  gfxfleet.rocm.compose_setup:
    step: remove
    project: gfxfleet-webui
