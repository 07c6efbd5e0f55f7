---
ansible:
  env:
    LAB_OPTIONS: --os debian12 --gpus bmc,mi50@0d,mi50@86
