---
ansible:
  env:
    LAB_OPTIONS: --standin
