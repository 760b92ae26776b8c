words:
  key: dax
  ball: xolo
  box: afze
  red: faze
  green: jatu
  blue: croh
  purple: vurst
  yellow: gakul
  grey: sil
