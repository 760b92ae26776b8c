words:
  red: vermilion
  green: jade
  blue: cyan
  purple: violet
  yellow: golden
  grey: silver
