words:
  key: dax
  ball: xolo
  box: afze
