---
ansible:
  env:
    LAB_OPTIONS: --gpus mi210
