---
ollama_backend: cpu
ollama_version: 0.12.3
gateway_tokens:
  - {name: alice, token: Zq3vN8kT1xWb6Yd0Hs5Lm2Rc9Pf4Ug7J}
  - {name: ops, token: b7E+aK2/uV9.tX4~nM1_cQ8-hD5wS3yL0g==, admin: true}
