sites:
  - {name: hub, tier: hub}
  - {name: lima, tier: spoke, sources: {requests: {path: data/lima.jsonl}}}
  - {name: oslo, tier: spoke, sources: {requests: {path: data/oslo.jsonl}}}
