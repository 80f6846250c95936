name: sample
key: {header: Authorization}
limits:
  minute: {quota: 100, window: 1m}
  month: {quota: 100, window: 1mo, timezone: Europe/Madrid}
  anchored: {quota: 100, window: 1h, algorithm: anchored, per: ip}
  sliding: {quota: 100, window: 1h, algorithm: sliding}
  bucket: {quota: 100, window: 1d, algorithm: bucket}
  slots: {quota: 100, algorithm: concurrent}
