repo:
  namespace: tracegather
  api: v2.0
