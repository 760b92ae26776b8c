words:
  red: faze
  green: jatu
  blue: croh
  purple: vurst
  yellow: gakul
  grey: sil
