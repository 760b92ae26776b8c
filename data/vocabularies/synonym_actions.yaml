# An action goes by its full name, in the short wording too.
words:
  turn left: rotate left
  turn right: rotate right
  go forward: move ahead
  pick up: take
  drop: release
  toggle: switch
