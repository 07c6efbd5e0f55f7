---
ansible:
  env:
    LAB_OPTIONS: --docker
