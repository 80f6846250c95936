# Each address gets three requests in the minute that its first one opens.
limits:
  minute: {quota: 3, window: 1m, algorithm: anchored}
