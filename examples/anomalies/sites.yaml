sites:
  - {name: hub, tier: hub}
  - {name: lyon, tier: spoke, sources: {readings: {path: data/lyon.csv}}}
  - {name: pune, tier: spoke, sources: {readings: {path: data/pune.csv}}}
