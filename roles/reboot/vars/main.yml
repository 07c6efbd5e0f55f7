---
__reboot_record: /var/lib/gfxfleet/reboot.json
