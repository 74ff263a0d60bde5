sites:
  - {name: hub, tier: hub}
  - {name: north, tier: spoke, sources: {lines: {path: data/north.csv}}}
  - {name: south, tier: spoke, sources: {lines: {path: data/south.csv}}}
