---
ansible:
  env:
    LAB_OPTIONS: --gpus mi50x2
