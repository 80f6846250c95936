# The window is anchored, so that no test sees it end.
key: {header: Authorization}
headers: x-ratelimit
limits:
  day: {quota: 1000000000, window: 24h, algorithm: anchored}
