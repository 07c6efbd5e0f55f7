#!/bin/bash
# The real playbook on one throwaway host.
set -euo pipefail
say() { printf '\n\033[1m%s\033[0m\n' "$*"; }
trap 'python -m tests.lab down' EXIT

say "Booting a throwaway Debian host. Its two MI50s are SIMULATED: files in /sys, with no GPU behind them."
python -m tests.lab up --gpus mi50x2

say "What the gate would choose for such cards:"
ansible-playbook gfxfleet.rocm.plan -i .lab/inventory.yml

say "Simulated cards cannot compute, so site.yml runs with ollama_backend: cpu."
ansible-playbook site.yml -i .lab/inventory.yml -e ollama_backend=cpu

question="What is the capital of France?"
say "Asking a real model (SmolLM2-135M-Instruct), on that host's CPU: $question"
python -m tests.lab ask "$question"
