#!/bin/sh
# The lab's inventory, which does not exist until the create step has run.
inventory="$(dirname "$0")/../../../.lab/inventory.yml"
if [ -f "$inventory" ]; then exec ansible-inventory -i "$inventory" --list; else echo '{}'; fi
