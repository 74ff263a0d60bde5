sites:
  - {name: hub, tier: hub}
  - {name: skua, tier: spoke, sources: {positions: {path: data/skua.csv}}}
  - {name: tern, tier: spoke, sources: {positions: {path: data/tern.csv}}}
