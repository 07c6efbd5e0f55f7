---
ansible:
  env:
    LAB_OPTIONS: --os debian12 --gpus none
