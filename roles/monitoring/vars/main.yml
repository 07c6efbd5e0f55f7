---
__monitoring_program: /usr/local/lib/gfxfleet-monitoring
