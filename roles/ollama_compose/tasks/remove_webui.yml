---
- name: Remove the central Open WebUI, and keep its chats
  gfxfleet.rocm.host_removal:
    step: webui
