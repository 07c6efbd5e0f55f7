---
ansible:
  env:
    LAB_OPTIONS: --gpus mi50 --kernel
