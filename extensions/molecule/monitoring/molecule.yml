---
ansible:
  env:
    LAB_OPTIONS: --os debian12
