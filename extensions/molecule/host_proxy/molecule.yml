---
ansible:
  env:
    LAB_OPTIONS: --gpus none
